"""All that knows of an older format. It presents what users stored in the newest one."""
