from leafid.cli import main

main()
