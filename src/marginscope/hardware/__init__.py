"""The rig file and the microscope: the only code that commands Micro-Manager devices."""
