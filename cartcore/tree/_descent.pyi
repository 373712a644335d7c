NO_CHILD: int
UNDEFINED: int

class Forks:
    steps_per_row: int
