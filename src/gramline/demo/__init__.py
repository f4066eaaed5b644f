"""`gramline demo`: a sample project that downloads nothing."""
