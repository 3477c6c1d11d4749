namespace tokenizer {
extern char* vocabulary;
}

int main() { return tokenizer::vocabulary[0]; }
