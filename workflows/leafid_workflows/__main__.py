from leafid_workflows.cli.main import trainer_main

trainer_main()
