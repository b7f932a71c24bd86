int Twice(int x);

int main() { return Twice(2) == 4 ? 0 : 1; }
