// The tables of a sweep database.
