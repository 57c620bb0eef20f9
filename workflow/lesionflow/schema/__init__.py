"""What crosses from one package to another: columns, reasons and typed results."""
