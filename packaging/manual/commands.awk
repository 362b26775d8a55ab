END { for (c = 1; c <= commands; c++) print command[c] }
