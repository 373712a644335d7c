from cartcore.cli.main import console

raise SystemExit(console())
