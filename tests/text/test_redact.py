"""Redaction takes credentials out, and leaves code as it is."""

import random
import string
import time

import pytest

from ctxfold._text.redact import REDACTED, hide_credentials

GENERATED = "q7Rw2ZkP0vXe5LmT8yBn3HdC"
BODY = "MIIEvQIBADANBgkq" + GENERATED * 2

CODE = {
    "go": r"""
        cfg := Login{User: account, Password: passphrase}
        creds = &Credentials{Token: oauth2Token, Secret: s3cfg.Secret}
        var refreshToken string = stored.Refresh
        dsn := fmt.Sprintf("mysql://%s:%s@%s/shop", user, pw, host)
    """,
    "typescript": r"""
        const spentTokens = reply.usage?.output_tokens ?? 0;
        const token = session?.user?.accessToken
        apiKey: process.env.MAPS_KEY_2!,
        DB_PASSWORD: string
        secret: Uint8Array
        password: Argon2Hash
        const type = hidden ? "password" : "textarea";
        errors = { password: "Too short to be safe" }
        headers = { token: `v2-${session.id}` }
        url = "/login?password="+encoded+"&next=home"
        { token: "keyword.operator.ts", sortKey: "address_line2" }
    """,
    "python": r"""
        MAX_TOKENS=100000
        MAX_TOKEN=100000
        TOKEN_RE=re.compile(r"[a-z0-9]+")
        def connect(password: SecretStr, token: Optional[str]=None):
        client = Client(api_key=settings.key_v2, password=password1)
        app.config.update(SECRET_KEY=generated, DEBUG=True)
        token_url = "https://id.example.org/oauth2/token"
        tokenizer = "cl100k_base"
        eos_token = "<|im_end|>"
        ENV_PASSWORD = "SHOP_DB_PASSWORD"
        password = "{settings.phrase}"
        typed = input("Password: ").strip("\n")
        HEADER = "-----BEGIN EC PRIVATE KEY-----"
        STYLES = {Token: "#d8dee9"}
        def sign(private_key: MLDSA44Ed25519PrivateKey):
        fetch(page_token="page_12")
        sk_test_predictions = model.predict(rows)
    """,
    "rust": r"""
        let token = Token::Ident2(name);
        secret: Option<Vec<u8>>,
        password: &'static str,
        let api_key = config.api_key?;
    """,
    "java": r"""
        this.password = password2;
        private static final String CACHE_KEY = "orders:v2:2024";
        byte[] secret = sha256Digest;
        int STOP_TOKEN = 0x7fa0b1c2d3e4;
    """,
    "ruby": r"""
        password: @password
        :secret => :from_vault
        token = "#{prefix}-2024"
    """,
    "shell": r"""
        export API_TOKEN="$(vault read -field=value ci/deploy)"
        DB_PASSWORD=${DB_PASSWORD:-}
        PASSWORD_FILE=/run/secrets/db1
        GOOGLE_CREDENTIALS=./keys/account-2.json
        OPENAI_API_KEY=your-key-here
        GH_TOKEN=ghp_xxxxxxxxxxxxxxxxxxxxxxxx
        SORT_KEY=created_at
        git clone https://ci:$DEPLOY_TOKEN@example.org/shop.git
        psql postgres://user:password@localhost/shop
    """,
    "yaml": r"""
        secret_name: shop-tls-2024
        secretKey: postgres-password
        token: ${{ secrets.RELEASE_TOKEN }}
        password: "{{ vault_phrase }}"
        password: *shared
        password: "********"
        Authorization: Bearer token_from_oauth2_flow
    """,
    "sql": r"""
        UPDATE accounts SET password = crypt($1, gen_salt('bf')) WHERE token = :token_1;
        SELECT 1 FROM accounts a JOIN staged t1 ON a.password = t1.password
    """,
    "terraform": r"""
        master_password = random_password.db1.result
        secret_id       = "shop/db-2024"
        kms_key         = aws_kms_key.s3.arn
    """,
}


@pytest.mark.parametrize("line", [line.strip() for code in CODE.values() for line in code.strip().splitlines()])
def test_code_stays(line):
    assert hide_credentials(line) == line


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("DB_PASSWORD=§\nDB_PORT=5432", "marmalade"),
        ("DB_PASSWORD=§", "t0p&$ecret;x"),
        ("DB_PASSWORD=§", "harbour.lights77"),
        ("COOKIE_SECRET=§", "ourLittleSecret"),
        ("ADMIN_PASSWORD=§", "secret7"),
        ("SMTP_PASS=§ ./send", "90210555"),
        ('export JWT_SECRET="§"', "quiet-harbour"),
        ("MAILGUN_KEY=§", GENERATED),
        ("API_TOKEN_STAGING=§", GENERATED),
        ("    12→API_KEY_2=§", GENERATED * 40),
        ("  POSTGRES_PASSWORD: §", "marmalade"),
        ("  password: §  # rotate", "Autumn2031"),
        ("  password: §", "m@rmalade"),
        ("secret_key_base: §", "9f86d081884c7d659a2feaa0c55ad015"),
        ("aws_secret_access_key = §", f"/K{GENERATED}/x+{GENERATED}"),
        ('{"password" : "§", "user": "ann"}', "marmalade"),
        (r'"{\"accessToken\": \"§\"}"', f"ya29.{GENERATED}"),
        ("{clientSecret: '§'}", "0b6f1c9e-52ad-4e07-9c31-7d2a8e44f5b0"),
        ('password: str = "§"', "pa$$phrase"),
        ('const API_KEY: &str = "§";', GENERATED),
        ('passphrase = "§"', "seven green boats sail"),
        ("'password' => '§',", "marmalade"),
        ("login(token=§)", GENERATED),
        ("mysql --password=§ shop", "marmalade"),
        ("Server=db;Password=§;Pooling=true", "marmalade"),
        ("GET /feed?access_token=§&page=2", GENERATED),
        ("redis://:§@cache:6379", "marmalade"),
        ("X-Api-Key: §", GENERATED),
        ("Authorization: Basic §", "YW5uOm1hcm1hbGFkZQ=="),
        ("refused §.", f"sk-ant-api03-{GENERATED}"),
        ("refused §.", f"xoxb-2048-{GENERATED}"),
        ("key = '§'", f"-----BEGIN PRIVATE KEY-----\\n{BODY}\\n-----END PRIVATE KEY-----"),
        ("  1\t§", f"-----BEGIN RSA PRIVATE KEY-----\n  2\tProc-Type: 4,ENCRYPTED\n  3\t\n  4\t{BODY}"),
    ],
    ids=lambda text: text[:30],
)
def test_a_credential_goes_and_nothing_else_does(line, secret):
    assert hide_credentials(line.replace("§", secret)) == line.replace("§", REDACTED)


@pytest.mark.parametrize("alphabet", [string.ascii_letters + string.digits, "0123456789abcdef", string.ascii_lowercase])
@pytest.mark.parametrize("line", ["SERVICE_KEY=§", "token: §", '"api_key": "§",', "sk-§"])
def test_generated_keys_go(alphabet, line):
    rng = random.Random(1)
    keys = ["".join(rng.choices(alphabet, k=32)) for _ in range(300)]
    assert [key for key in keys if key in hide_credentials(line.replace("§", key))] == []


@pytest.mark.parametrize(
    "unit",
    [
        "token=",
        "password='",
        "token",
        "KEY=a1,",
        "sk-",
        "://a:",
        "Bearer ",
        "-----BEGIN PRIVATE KEY-----",
        "<td>password</td>",
        "<th <a password>",
        'password", "a": "b" ',
        "${a_password:",
        "a_password ",
    ],
)
def test_time_grows_with_the_length_and_no_faster(unit):
    def seconds(length):
        started = time.process_time()
        hide_credentials(unit * (length // len(unit)) + "@")
        return time.process_time() - started

    assert seconds(160_000) < 24 * seconds(20_000) + 0.1


@pytest.mark.parametrize(
    "command",
    [
        "curl -s -u ines:§ https://example.org/beds",
        "curl https://example.org \\\n  --user 'ines:§'",
        "curl -fsSu ines:§ https://example.org",
        "mysqldump -u root -p§ beds",
        "mysql --host db -p'§' -e 'select 1'",
    ],
)
def test_a_password_in_a_commands_option_goes(command):
    assert hide_credentials(command.replace("§", "tr0ub4dor&3")) == command.replace("§", "[redacted]")


@pytest.mark.parametrize(
    "command",
    ['curl -u "$USER:$TOKEN" https://example.org', "mysql -u root -p beds", "mysql -p$PASS beds && mkdir -p out"],
)
def test_a_command_that_holds_no_password_stays(command):
    assert hide_credentials(command) == command


@pytest.mark.parametrize(
    "text",
    [
        "login,password,role\nines,§,nurse\nomar,§,porter\n",
        'name;"DB Password"\r\n"Roy; Ines";"§"\r\n',
        "id\tpasswd\n1\t§\n",
        "     1→id,user_pass,api_key\n     2→7,,¶",
        "| login | Password |\n|---|---|\n| ines | § |",
        " login | password\n-------+---------\n ines  | §\n(1 row)",
        "+------+-----+\n| user | password |\n+------+-----+\n| ines | ¶ |",
        "LOGIN   PASSWORD   AGE\nines    ¶   3d",
        " password\n----------\n ¶",
        "id,access_token\n1,¶\n[… lines 3-9 left out …]\n10,¶",
        r'{"ok": true, "body": "user,password\nines,§\r\nomar,§"}',
        r'{"body": "\"name\";\"password\";\"ward\"\n\"a \\ b\";\"§\";\"3\"\n", "next": "sunflowers,tulips"}',
        r"{'body': 'user\tapi_key\nines\t¶\n'}",
        '[["user", "password"], ["ines", "§"], ["o, [m]", "§"]]',
        '{"columns": [\n "password",\n "id"\n],\n"rows": [\n [\n  "§",\n  1\n ]\n]}',
        r'{"body": "[[\"user\", \"token\"], [\"ines\", \"¶\"]]"}',
        "[('user', 'password'), ('ines', '§')]",
        '{"user": ["ines", "omar", "li"], "password": ["¶", null, "¶"]}',
        "INSERT INTO staff (name, since, password) VALUES ('O''Hara', date(1, 2), '§'),\n('b', NULL, md5('§'));",
        "insert into `staff` (`passwd`,`id`) values ('§',1);\ninsert into `staff` (`passwd`,`id`) values ('§',2);",
        "INSERT INTO [dbo].[staff] ([name], [pwd]) VALUES (N'ines', N'§')",
        "CREATE TABLE `t` (\n `pay` decimal(9,2),\n `password` text,\n KEY (`a`)\n);\nINSERT INTO `t` VALUES (1,'§');",
        "COPY public.staff (id, password, ward) FROM stdin;\n1\t§\tmaternity\n2\t§\t\\N\n\\.\n",
        "-[ RECORD 1 ]---\nname     | ines\npassword | §",
        "CREATE ROLE ines PASSWORD '§'; ALTER USER omar IDENTIFIED BY '§'",
        "pg_tool --db-password ¶ --verbose",
        "deploy --password '§' beds",
        "deploy --api-key ¶",
        '["deploy", "--password", "§"]',
        "docker login -u ines -p ¶ registry.example.org",
        "sshpass -p § ssh ward",
        "keytool -list -storepass ¶ -keystore ward.jks",
        "openssl rsa -in ward.pem -passin pass:¶",
        "unzip -P § ward.zip",
        "ldapsearch -x -D cn=admin -w § -b dc=ward",
        "Name;Passwort\nines;§\njon;§\n",
    ],
)
def test_a_password_goes_from_a_column_or_an_argument(text):
    given = text.replace("§", "sunflower").replace("¶", GENERATED)
    assert hide_credentials(given) == text.replace("§", REDACTED).replace("¶", REDACTED)


@pytest.mark.parametrize(
    "text",
    [
        "connect(\n    user, password, host,\n    port, sha256, timeout,\n)",
        "| Field | Type |\n|---|---|\n| id | int |\n| password | text |\n| created_at | date |",
        "INSERT INTO staff (name, password) VALUES (?, ?), ($1, $2), ('{name}', '{password}'), (:name, :password)",
        '[["id", "integer"], ["password", "text"], ["created", "date"]]',
        '{"password": ["This field is required."]}',
        '    "SasToken",\n    "MountApiS3BucketMountSpecS3",\n',
        'pairs = [(user, password), ("someone", "something")]',
        "Password\n--------\nChoose one that is long.",
        "id,password_changed,token\n1,2026-01-05,identifier\n",
        "id,password\n1,NULL\n2,********\n",
        "  --password PASSWORD  the password\nUse --password together with --user.",
        "docker run -u 1000 -p 8080:80 shop && login --password-stdin registry2",
    ],
)
def test_what_only_looks_like_such_a_column_or_argument_stays(text):
    assert hide_credentials(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "<server>\n  <username>ines</username>\n  <password>§</password>\n</server>",
        "<db.password>§</db.password>",
        "<b>Password:</b> ¤</p>",
        "<p>password: ¤</p>",
        '<tr><td>Password</td>\n<td class="wide"><code>¤</code></td></tr>',
        "<dt>API key</dt>\n<dd>¶</dd>",
        "<key>password</key>\n<string>¤</string>",
        '<input name="password" value="¤">',
        '<add key="token" value="¶" />',
        "| Host | db1 |\n| Password | ¤ |",
        "**Password:** ¤\n",
        "- **Access token**: `¶`",
        r'{"html": "<b>token:<\/b> ¶\n"}',
        "<table><tr><th>user</th><th>password</th></tr>\n<tr><td>ann</td>\n<td><b>§</b></td></tr></table>",
        "<password><![CDATA[¤]]></password>",
        '<wsse:Password Type="text">\n  ¤\n</wsse:Password>',
        "<p>Password: ¤<br>User: ann</p>",
        "- **Password**: ¤ (change it)",
        "| Admin password | ¤ |",
        "| 3 | smtp_password | ¤ |",
        "│ Secret key │ ¶ │",
        "Access Key: ¶",
        "password: |\n  ¤\n",
        "token: >-\n  ¶\n",
    ],
)
def test_a_credential_goes_from_markup_which_stays_as_it_is(text):
    given = text.replace("§", "sunflower").replace("¶", GENERATED).replace("¤", "Tr0ub4dor-x9")
    assert hide_credentials(given) == text.replace("§", REDACTED).replace("¶", REDACTED).replace("¤", REDACTED)


@pytest.mark.parametrize(
    "text",
    [
        "<password>${env.DB_PASSWORD}</password>",
        "<Password>{value}</Password>",
        '<string name="password">Kennwort</string>',
        '<label>Password:</label>\n<input type="password">\n<button>Continue</button>',
        "<table><tr><th>Password</th><td>required</td></tr><tr><th>Location</th><td>optional</td></tr></table>",
        "| password | varchar(255) |",
        "**Password:** required\n",
        "List<Token> tokens2\n",
        "<token>identifier</token>",
        "<password>{{password}}</password><password>$(DbPassword)</password><password>@db.password@</password>",
        "<h2 id=password>Overview</h2>",
    ],
)
def test_markup_that_only_names_a_credential_stays(text):
    assert hide_credentials(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "echo $PASSWORD | md5sum",
        "env | grep password | sha256sum",
        "| 17 | Forgot password | INC0012345 |",
        "| Cannot reset password | ann@example.com | open |",
        "| ann | password |\n| bob123 | sso |",
        "<tr><td>ann</td><td>password</td></tr><tr><td>bob123</td><td>sso</td></tr>",
        "<tr><th>password</th><th>address1</th></tr>",
        "<user><password></password><email>ann@example.com</email></user>",
        "<p>Change your password</p>\n<p>2024-05-01T10:00</p>",
    ],
)
def test_what_only_comes_after_such_a_name_stays(text):
    assert hide_credentials(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "env:\n  - name: DB_PASSWORD\n    value: ¤\n",
        '    7→  - name: API_TOKEN\n    8→    value: "¶"\n',
        '[{"name":"DB_PASSWORD","value":"¤"}]',
        '{\n  "Name": "/prod/db/password",\n  "Type": "SecureString",\n  "Value": "¤"\n}',
        '{"db_password": {"sensitive": true, "type": "string", "value": "¤"}}',
        "<input name='password' type='text' value='¤'>",
        '<entry key="db.password">¤</entry>',
        "POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-¤}",
        "define('DB_PASSWORD', '¤');",
        'os.getenv("API_KEY", "¶")',
        "machine db1\n  login ann\n  password ¤\n",
        "ENV DB_PASSWORD ¤",
        'storePassword "¤"',
        "configure set secret_access_key ¶",
        "Authorization: token ¶",
        '{"authorization": "¶"}',
    ],
)
def test_a_credential_goes_that_no_operator_joins_to_its_name(text):
    given = text.replace("¶", GENERATED).replace("¤", "Tr0ub4dor-x9")
    assert hide_credentials(given) == text.replace("¶", REDACTED).replace("¤", REDACTED)


@pytest.mark.parametrize(
    "text",
    [
        "- name: DB_PASSWORD\n  valueFrom: vault\n- name: HOST\n  value: db01prod\n",
        '[{"name": "DB_PASSWORD"}, {"name": "HOST", "value": "db01prod"}]',
        '{"name": "PAGE_TOKEN", "value": "page-2"}',
        "${DB_PASSWORD:?missing123}",
        'form.get("password", "password2")',
        "./admin reset_password user1234",
        "resetPassword user1234",
        "fix: password argon2id",
        "\tPassword  sql.NullString\n",
        "<td>Reset password</td><td>ann@example.com</td>",
        "<code>{passphrase: &#x3C;string>}</code>",
        "Authorization: AWS4-HMAC-SHA256 Credential",
        "{Authorization: this.config.oauth2HeaderValue}",
    ],
)
def test_what_is_only_near_such_a_name_stays(text):
    assert hide_credentials(text) == text
