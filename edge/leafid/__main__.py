from leafid.cli.commands import main

main()
