#include "base/masking.h"

#include <catch2/catch.hpp>

#include <random>

#include "base/text.h"

namespace memvigil {
namespace {

// The words are separated by commas.
std::string masked_words(std::string_view command) {
  const auto words = split(command, ",");
  return masked_command(std::vector<std::string>(words.begin(), words.end()));
}

TEST_CASE("the value of whatever is named like a credential is masked") {
  const auto [command, shown] = GENERATE(table<std::string, std::string>({
      {"job,--api-key=Zk93,--lr=3", "job --api-key=*** --lr=3"},
      {"job,--api_key,Zk93,data", "job --api_key *** data"},
      {"job,-token,Zk93,--hfToken,Zk93,--APIKey2=Zk93", "job -token *** --hfToken *** --APIKey2=***"},
      {"job,--password,two words,--secret=two words", "job --password *** --secret=***"},
      {"job,--password,1234,--token,-Zk93", "job --password *** --token ***"},
      {"job,wandb.api_key=Zk93,+hub.token=Zk93,lr=3", "job wandb.api_key=*** +hub.token=*** lr=3"},
      {"env,HF_TOKEN=Zk93,PGPASSWORD=Zk93,API_KEY_PROD=Zk93,job",
       "env HF_TOKEN=*** PGPASSWORD=*** API_KEY_PROD=*** job"},
      {"job,--env=HF_TOKEN=Zk93,--api-keys,Zk93", "job --env=HF_TOKEN=*** --api-keys ***"},
      {"sh,-c,HF_TOKEN=Zk93 job --api-key Zk93; ls", "sh -c HF_TOKEN=*** job --api-key ***; ls"},
      {R"(bash,-lc,job --password 'a b' --secret="a b" --token a\ b -v)",
       "bash -lc job --password *** --secret=*** --token *** -v"},
      {"sh,-c,job --token \\\n  Zk93 -v", "sh -c job --token \\\n  *** -v"},
      {R"(ssh,node,job "--token" "Zk93" -v)", R"(ssh node job "--token" *** -v)"},
      {R"(python,-c,os.environ["HF_TOKEN"] = "Zk93"; go())",
       R"(python -c os.environ["HF_TOKEN"] = ***; go())"},
      {R"(job,--config,{"lr": 3 "api_key": "Zk93" })", R"(job --config {"lr": 3 "api_key": *** })"},
      {"curl,-H,Authorization: Bearer Zk93", "curl -H Authorization: Bearer ***"},
      {"job,--db=postgres://ann:Zk@93@db:5432/runs", "job --db=postgres://***@db:5432/runs"},
      {"job,https://Zk93@git.test/a,s3://id:Zk/93@bucket/a", "job https://***@git.test/a s3://***@bucket/a"},
      {"job,https://data.test/a?part=2&token=Zk93", "job https://data.test/a?part=2&token=***"},
  }));
  CHECK(masked_words(command) == shown);
}

TEST_CASE("the rest of a command stays readable") {
  std::string command = GENERATE("job,--tokenizer,gpt2,--max-tokens,512,--keyframes,3",
                                 "job,--num_key_value_heads=8,--pad_token_id,-100,max_new_tokens=1e4",
                                 "job,--use-auth-token,--lr,3,--no-token,-v,--api-key=",
                                 "sh,-c,job --tokenizer gpt2 --max-tokens 512 --use-auth-token --lr 3",
                                 "python,token.py,secret,keys/key.txt,--author,ann,--bypass,all",
                                 "job,git+https://git.test/a@main,tcp://node:29500/a@b");
  const std::string shown = masked_words(command);
  std::ranges::replace(command, ',', ' ');
  CHECK(shown == command);
}

TEST_CASE("a long command is cut after it was masked") {
  for (size_t padding = 4060; padding < 4100; ++padding) {
    const std::string shown = masked_words(cat(std::string(padding, 'a'), ",db://ann:ZZZZZZZZ@db"));
    CHECK((shown.size() <= 4096 && !contains(shown, "Z")));
  }
}

TEST_CASE("no word before a credential's flag exposes its value") {
  constexpr std::array<std::string_view, 14> kPieces{"-",  "--", "token", "=", ":", "://", "@",
                                                     "\"", "'",  "\\",    " ", "c", "7",   "Authorization"};
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::vector<std::string> words{"", "", "--token", "Zk93"};
    for (int piece = 0; piece < 8; ++piece) words[random() % 2] += kPieces[random() % kPieces.size()];
    REQUIRE_THAT(masked_command(words), Catch::EndsWith("--token ***"));
  }
}

TEST_CASE("source text loses the literals that may be a credential") {
  const auto [line, shown] = GENERATE(table<std::string, std::string>({
      {R"(api_key = "a#b"  # or "c")", R"(api_key = "***"  )"},
      {R"(load("bert", token='a\'b', size="s"))", R"(load("bert", token='***', size="s"))"},
      {R"(self.password: str = f"""abc""")", R"(self.password: str = f"""***""")"},
      {R"(os.environ["HF_TOKEN"] = pick("a", "b"))", R"(os.environ["HF_TOKEN"] = pick("***", "***"))"},
      {R"(get({"Authorization": "abc", "n": "m"}))", R"(get({"Authorization": "***", "n": "m"}))"},
      {R"(f(getenv("SECRET", "abc"), "m"))", R"(f(getenv("SECRET", "***"), "m"))"},
      {R"(password = 123456)", R"(password = ***)"},
      {R"(db.set_password("abc)", R"(db.set_password("***)"},
      {R"(login("hf_Qx7Qx7Qx7Qx7Qx7Qx7"))", R"(login("***"))"},
      {R"(open("db://ann:abc@host/x"))", R"(open("db://***@host/x"))"},
  }));
  CHECK(masked_source(line, "#") == shown);
}

TEST_CASE("source text keeps the code that computes keys and tokens") {
  const std::string line = GENERATE("tokens = tokenizer.encode(text, max_tokens=4096)", "key = split(key, 2)",
                                    R"(cache[key] = load("bert-base-uncased"))", "sorted(rows, key=len)");
  CHECK(masked_source(line, "#") == line);
}

}  // namespace
}  // namespace memvigil
