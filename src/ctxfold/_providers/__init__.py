"""What is known of providers and their models: windows, prices, what media and text cost, and their errors."""
