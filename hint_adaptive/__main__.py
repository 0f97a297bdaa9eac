from hint_adaptive.cli import main

main()
