from cartcore.cli.main import main

raise SystemExit(main())
