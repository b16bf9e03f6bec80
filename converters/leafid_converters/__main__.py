from leafid_converters.cli import trainer_main

trainer_main()
