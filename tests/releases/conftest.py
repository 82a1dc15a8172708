collect_ignore = ["keras2"]  # a script in there needs Keras 2
