from nightgate.cli import main

main()
