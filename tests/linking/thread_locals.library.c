__thread int in_library = 6, in_library_initial = 7;
