"""What every part uses and no part owns: errors, intervals, random numbers, threads, progress."""
