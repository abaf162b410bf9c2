"""What is computed: networks and operators, their shapes and their costs."""
