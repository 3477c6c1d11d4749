#include "base/masking.h"

#include <catch2/catch.hpp>

#include <random>

#include "base/text.h"

namespace memvigil {
namespace {

// The words are separated by ~.
std::string masked_words(std::string_view command) {
  const auto words = split(command, "~");
  return masked_command(std::vector<std::string>(words.begin(), words.end()));
}

TEST_CASE("a command loses each value that is not known to be harmless") {
  const auto [command, shown] = GENERATE(table<std::string, std::string>({
      {"job~--api-key=Zk93~--lr=3~hunter~-u~hunter", "job --api-key=*** --lr=3 *** -u ***"},
      {"job~-token~Zk93~--hfToken~Zk93~-pZk93~-p4821", "job -token *** --hfToken *** -p*** -p***"},
      {"job~--password~two words~--note=two words", "job --password *** --note=***"},
      {"job~--password~1234~--pin=12~--token~-Zk93~--key~test",
       "job --password *** --pin=*** --token *** --key ***"},
      {"job~--id~48213977~9c1e77a04b5d~abcdefg=~ABCDEF==", "job --id *** *** *** ***"},
      {"job~wandb.api_key=Zk93~+hub.user=Zk93~lr=3", "job wandb.api_key=*** +hub.user=*** lr=3"},
      {"env~PGPASSWORD=Zk93~ANY=Zk93~job~--env=ANY=Zk93", "env PGPASSWORD=*** ANY=*** job --env=ANY=***"},
      {"sh~-c~ANY=Zk93 job --any Zk93; ls # Zk93", "sh -c ANY=*** job --any ***; ls"},
      {R"(bash~-lc~job --a 'ls hunter' --b="a Zk" --c Zk\ ls -v)",
       "bash -lc job --a '***' --b=*** --c *** -v"},
      {"sh~-c~job --pin \\\n  1234 -v", "sh -c job --pin   *** -v"},
      {R"-(sh~-c~python -c "go(\"Zk93\")")-", R"-(sh -c python -c "go("***")")-"},
      {R"(python~-c~os.environ["TOKEN"] = "test"; go())", R"(python -c os.environ["TOKEN"] = "***"; go())"},
      {"python~train.py~-c~hunter~-m~hunter", "python train.py -c *** -m ***"},
      {"python~-~-c~hunter", "python - -c ***"},
      {R"(job~--config~{"lr": 3, "any": "Zk93"})", "job --config ***"},
      {"curl~-H~Authorization: Bearer Zk93", "curl -H ***"},
      {"job~--db=postgres://ann:Zk@93@db:5432/runs~ann:Zk93@db/a.py", "job --db=postgres://*** ***"},
      {"job~https://hooks.test/Zk93~hooks.test/Zk93.json", "job https://*** ***"},
      {"job~/usr/Zk93~/usr/Zk93/a.py~/Zk93/Lq~Zk93/Lq", "job /usr/*** /usr/***/a.py *** ***"},
  }));
  CHECK(masked_words(command) == shown);
}

TEST_CASE("a command keeps names, numbers and the paths of files") {
  std::string command =
      GENERATE("python~train.py~--lr~0.1~--data~/data/x~--config~configs/imagenet.yaml",
               "./my-job~--max-tokens~512~--steps~250000~--length=131072~--port~29517",
               "job~--num_key_value_heads=8~--pad_token_id~-100~max_new_tokens=1e4",
               "job~--use-auth-token~--lr~3e-4~--gpus~0,1,2,3~--device~cuda:0~--dtype~bf16",
               "python3~-u~-m~acme.fit~--mode~train~/usr/include/stdio.h~/usr/include/linux",
               "nohup~java~-Xmx4g~-j8~--limit~512M",
               "sh~-c~cd /usr/include && job --max-tokens 512 2>&1 | tee out.log",
               "python~-c~from acme import fit; fit(epochs=3)");
  const std::string shown = masked_words(command);
  std::ranges::replace(command, '~', ' ');
  CHECK(shown == command);
}

TEST_CASE("a command that was stored as one line is masked too") {
  CHECK(masked_command_line(R"(python -c x="hunter" --lr 3 hunter)") == "python -c x=*** --lr 3 ***");
}

TEST_CASE("a long command is cut after it was masked") {
  for (size_t padding = 4060; padding < 4100; ++padding) {
    const std::string shown = masked_words(cat(std::string(padding, 'a'), "~db://ann:ZZZZZZZZ@db"));
    CHECK((shown.size() <= 4096 && !contains(shown, "Z")));
  }
}

TEST_CASE("no words before a value expose it, and no text upsets the masking") {
  const auto pieces =
      split("-~--~token~=~:~://~@~\"~'~\\~c~7~sh~-c~f\"~{~}~R\"~(~)~/*~#~%~[~]~/~..~\"\"\"", "~");
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::vector<std::string> words{"", "", "", "--any", "Zk93"};
    for (int piece = 0; piece < 12; ++piece)
      words[random() % 3] +=
          random() % 8 == 0 ? (random() % 2 == 0 ? " " : "\n") : pieces[random() % pieces.size()];
    REQUIRE_THAT(masked_command(words), Catch::EndsWith(" ***"));
    const std::string text = words[0] + words[1] + words[2];
    REQUIRE_THAT(masked_text(text + " Zk93"), !Catch::Contains("Zk93"));
    for (const std::string& shown :
         {masked_line(text, "#"), masked_line(text, "//"), masked_keys(text), masked_command_line(text)})
      REQUIRE(shown.size() <= 5 * text.size());
  }
}

TEST_CASE("a source line loses its comments and its other values") {
  const auto [sign, code, shown] = GENERATE(table<std::string, std::string, std::string>({
      {"#", R"(api_key = "a#b"  # or "c")", R"(api_key = "***")"},
      {"#", R"(load("bert", token='test', user='a\'b'))", R"(load("bert", token='***', user='***'))"},
      {"#", R"(self.password: str = f"""abc""")", R"(self.password: str = f"***")"},
      {"#", R"(os.environ["TOKEN"] = pick("abc", b"abc"))", R"(os.environ["TOKEN"] = pick("***", b"***"))"},
      {"#", R"(login("ann", "4821"); table["hunter"])", R"(login("***", "***"); table["***"])"},
      {"#", "password = 123456; card = 4000123412341234, 0x9c1e77a04b5d", "password = ***; card = ***, ***"},
      {"#", R"(db.set_password("abc)", R"(db.set_password("***")"},
      {"#", R"(open("db://ann:abc@host/x"))", R"(open("db://***"))"},
      {"#", R"(get(f"{keys["hunter"]}/{{", 1))", R"(get(f"***", 1))"},
      {"#", R"(get(f"{f"{"hunter"}"}", 1))", R"(get(f"***", 1))"},
      {"#", "text = '''\nhunter ''' + go()\n", "'***' + go()"},
      {"#", "text = f'''\nhunter {go()} hunter\n", "'***'"},
      {"#", "text = 'a\\\nhunter' + go()", "'***' + go()"},
      {"#", "# it's\ngo()", "go()"},
      {"#", "a = 1\n!wandb login hunter", ""},
      {"#", "found = %sx echo hunter", "found ="},
      {"//", R"-(go(R"x(a)" hunter)x", '"', "hunter"); // hunter)-", R"(go(R"***", '***', "***");)"},
      {"//", "auto text = R\"(\nhunter)\" + go();", "\"***\" + go();"},
      {"//", "/* a\nhunter */ go(/* hunter */ 1'000, \"hunter\");", "go( 1'000, \"***\");"},
      {"//", "go(`hunter`)", "go(`***`)"},
  }));
  CHECK(masked_line(code, sign) == shown);
  CHECK(masked_line(shown, sign) == shown);
}

TEST_CASE("a source line keeps names, numbers and the paths of files") {
  const std::string line = GENERATE("tokens = tokenizer.encode(text, max_tokens=4096)", "key = split(key, 2)",
                                    R"(losses.append(out["loss"] + batch['input_ids'].to("cuda:0")))",
                                    R"(rows = open("data/shakespeare.txt", "rb").read(1281167))",
                                    R"(if step % 10 != 0: log(f"step {step}", 1.5e-4, 1 << 20, ""))");
  CHECK(masked_line(line, "#") == line);
}

TEST_CASE("free text keeps known words and numbers") {
  CHECK(masked_text("CUBLAS_STATUS_ALLOC_FAILED for hunter: size=4096, id=a;Zk(93) at https://a.test/Zk93") ==
        "CUBLAS_STATUS_ALLOC_FAILED for *** size=4096, id=a;*** at https://***");
  CHECK(masked_text(R"({"password": "test", "pin" : 1234})") == R"({"password": "*** "pin" : ***)");
}

TEST_CASE("a holder keeps only known keys") {
  CHECK(masked_keys("`a['val/loss']['hunter'][3, 'hunter']['Conv2dBlock'][7]` isn't [pid 1]") ==
        "`a['val/loss'][<str>][<str>]['Conv2dBlock'][7]` isn't [pid 1]");
}

}  // namespace
}  // namespace memvigil
