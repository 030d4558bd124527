package config_test

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
)

func text(content string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(content)} }

// folder returns files from their names and contents.
func folder(namesAndContents ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for pair := range slices.Chunk(namesAndContents, 2) {
		files[pair[0]] = text(pair[1])
	}
	return files
}

func mustLoad(t *testing.T, env map[string]string, files fstest.MapFS) []*config.Channel {
	t.Helper()
	channels, findings := newLoader(env).LoadFS(files)
	if findings != nil {
		t.Fatalf("unexpected findings:\n%s", findings)
	}
	return channels
}

func checkFindings(t *testing.T, files fstest.MapFS, want string) {
	t.Helper()
	if _, findings := newLoader(nil).LoadFS(files); findings.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", findings, want)
	}
}

// partners returns a file with instances, and one more device after its queue.
func partners(instances, device string) string {
	return "name: p-${instance.name}\ninstances: " + instances + "\ndevices:\n  - {name: store, type: queue}\n  - {name: d, " + device + "}\n"
}

const sendToURL = "type: send, url: '${instance.url}'"

// evaluate runs the jq of a channel's second device.
func evaluate(t *testing.T, c *config.Channel, body string) string {
	t.Helper()
	value, _, err := c.Devices[1].Config.(*shapeConfig).JQ.Value(t.Context(), devices.NewMessage([]byte(body)))
	if err != nil {
		return err.Error()
	}
	return value.Data
}

func TestEverySourceOfInstancesGivesTheSameChannels(t *testing.T) {
	const device = `type: shape, jq: '"${instance.base_url} ${instance.id:-none}"'`
	const list = "\n- {name: a, base_url: 'x\"\\(1) {{ . }} $${B}', id: 007}\n- {name: b, base_url: '${URL}', id: }"
	for name, files := range map[string]fstest.MapFS{
		"inline": folder("p.yaml", partners(list, device)),
		"anchor": folder("p.yaml", "x-all: &all"+list+"\n"+partners("*all", device)),
		"YAML":   folder("p.yaml", partners("lists/all.yaml", device), "lists/all.yaml", list),
		"CSV": folder("p.yaml", partners("all.CSV", device),
			"all.CSV", "\uFEFFName;Base URL;ID\r\n\r\na ;\"x\"\"\\(1) {{ . }} $${B}\";007\r\n;;\r\nb;${URL};\r\n"),
		"settings": folder("p.yaml", partners("{file: all.txt, skip_lines: 1, columns: [name, base_url, id], lazy_quotes: true, charset: latin1}", device),
			"all.txt", "Kunden f\xfcr 2026\na\tx\"\\(1) {{ . }} $${B}\t007\nb\t${URL}\t\n"),
	} {
		var got []string
		for _, c := range mustLoad(t, map[string]string{"URL": "${URL}: y"}, files) {
			got = append(got, c.Name+" "+evaluate(t, c, "{}"))
		}
		if want := []string{`p-a x"\(1) {{ . }} ${B} 007`, "p-b ${URL}: y none"}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestEditingOneInstanceChangesOnlyItsVersion(t *testing.T) {
	inline := func(list string) fstest.MapFS { return folder("p.yaml", partners(list, sendToURL)) }
	table := func(rows string) fstest.MapFS { return folder("p.yaml", partners("p.csv", sendToURL), "p.csv", rows) }
	for name, edit := range map[string][2]fstest.MapFS{
		"inline": {
			inline("\n  - {name: a, url: http://a}\n  - {name: b, url: http://b}"),
			inline("\n  - name: new # since May\n    url: http://new\n  - {url: 'http://a', name: a}\n  - {name: b, url: http://c}\n# - {name: old}"),
		},
		"table": {table("name,url\na,http://a\nb,http://b\n"), table("url,name,note\nhttp://new,new,\nhttp://a,a,call first\nhttp://c,b,\n")},
	} {
		before := mustLoad(t, nil, edit[0])
		after := mustLoad(t, nil, edit[1])[1:]
		if before[0].Version != after[0].Version || before[0].InputDigest != after[0].InputDigest {
			t.Errorf("%s: the other instance has changed from:\n%s\nto:\n%s", name, before[0].MaskedText, after[0].MaskedText)
		}
		if before[1].Version == after[1].Version || before[1].InputDigest == after[1].InputDigest {
			t.Errorf("%s: the edited instance has not changed", name)
		}
	}
}

func TestEachInstanceHasOnlyItsOwnSecrets(t *testing.T) {
	const file = `name: p-${instance.name}
instances:
  - {name: a, key: '${secret:A_KEY}', token: A_TOKEN, pin: '111', db_password: 'literal-a'}
  - {name: b, key: '${secret:B_KEY:-default-b}', token: B_TOKEN, pin: '222', db_password: 'literal-b'}
x-unused: {password: spare-password}
devices:
  - {name: in, type: listen, queue: q, password: 'pin-${instance.pin}'}
  - {name: store, type: queue}
  - {name: sign, type: shape, jq: '"${instance.key}" | @base64'}
  - {name: plain, type: shape, jq: '"${instance.name}"'}
  - name: out
    type: send
    url: http://x/${instance.db_password}
    headers: {X-A: '${secret:${instance.token:-OTHER}:-default-token}'}
`
	env := map[string]string{"A_KEY": "key-of-a", "B_KEY": "key-of-b", "A_TOKEN": "token-of-a", "B_TOKEN": "token-of-b"}
	channels := mustLoad(t, env, folder("p.yaml", file))
	const all = "key-of-a token-of-a pin-111 literal-a key-of-b token-of-b pin-222 literal-b A_TOKEN"
	if got, want := channels[0].Redactor.String(all), strings.Repeat("[redacted] ", 4)+"key-of-b token-of-b pin-222 literal-b A_TOKEN"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	b := channels[1]
	if !b.Devices[2].UsesSecret || b.Devices[3].UsesSecret || b.Devices[4].UsesSecret {
		t.Errorf("the wrong devices restrict their output: %+v", b.Devices)
	}
	const shown = `instances: [{db_password: "[redacted]", key: "${secret:B_KEY:-[redacted]}", name: "b", pin: "[redacted]", token: "B_TOKEN"}]`
	if !strings.Contains(b.MaskedText, shown) || !strings.Contains(b.MaskedText, "[redacted]${instance.pin}") {
		t.Errorf("the text is:\n%s", b.MaskedText)
	}
	for _, hidden := range []string{"literal-", "-of-", "default-", "111", "222", "A_KEY", "spare-password"} {
		if strings.Contains(b.MaskedText, hidden) {
			t.Errorf("the text shows %s:\n%s", hidden, b.MaskedText)
		}
	}
}

func TestAValueThatIsPartOfASecretIsNotShown(t *testing.T) {
	const device = `type: send, url: 'http://${instance.name}/?token=v1-${instance.x}', headers: {X-Api-Key: '${instance.y}.${instance.z}'}`
	c := parse(t, nil, partners("[{name: a, x: first, y: second, z: third}]", device))
	if want := `[{name: "a", x: "[redacted]", y: "[redacted]", z: "[redacted]"}]`; !strings.Contains(c.MaskedText, want) {
		t.Errorf("the text is:\n%s", c.MaskedText)
	}
}

func TestFindingsOfInstances(t *testing.T) {
	const three = "\n  - {name: a, url: http://a}\n  - {name: bb, url: http://b}\n  - {name: ccc, url: http://c}"
	inline := func(list, device string) fstest.MapFS { return folder("p.yaml", partners(list, device)) }
	inFile := func(name, content string) fstest.MapFS {
		return folder("p.yaml", partners(name, sendToURL), name, content)
	}
	for name, c := range map[string]struct {
		files fstest.MapFS
		want  string
	}{
		"the same for all": {inline(three, "type: send, url: '${instance.ulr}'"),
			`p.yaml:8:32: url: no instance has the key "ulr"; did you mean "url"?`},
		"one mistake in other words": {inline(three, `type: shape, jq: '"${instance.name}" ]'`),
			`p.yaml:8:32: jq: unexpected token "]" at character 5 of the jq (instance p-a, line 3, and likewise 2 other instances)`},
		"a secret for each": {inline("[{name: a, k: A}, {name: b, k: B}]", "type: mixed, text: '${secret:${instance.k}}'"),
			"p.yaml:5:34: text: the secret A is not set; set the environment variable A, or A_FILE to a file that holds it (instance p-a, line 2)\n" +
				"p.yaml:5:34: text: the secret B is not set; set the environment variable B, or B_FILE to a file that holds it (instance p-b, line 2)"},
		"a secret for its name": {inline("[{name: a, k: sk_live_0123456789abc}]", "type: mixed, text: '${secret:${instance.k}}'"),
			"p.yaml:5:34: text: ${instance.k} must give the name of a variable that is set, such as ACME_KEY, and not its value (instance p-a, line 2)"},
		"a secret's reference for its name": {inline("[{name: a, k: '${secret:K:-HUNTER2}'}]", "type: mixed, text: '${secret:${instance.k}}'"),
			"p.yaml:5:34: text: ${instance.k} must give the name of a variable that is set, such as ACME_KEY, and not its value (instance p-a, line 2)"},
		"a comma in a value": {inline("[{name: a, url: http://a?b=1,2}]", sendToURL),
			"p.yaml:2:41: instances: inside braces a comma ends the value; put the whole value in single quotes"},
		"an empty cell": {inFile("p.csv", "name,url\na,http://a\n\nb,\n"),
			`p.yaml:5:32: url: the instance has no value for "url"; give it one, or write ${instance.url:-default} (instance p-b, line 4 of p.csv)`},
		"a wrong value": {inFile("all.yml", "- {name: a, url: ftp}\n- {name: b, url: http://b}"),
			`p.yaml:5:27: url: ftp is not HTTP (instance p-a, line 1 of all.yml)`},
		"a repeated name": {inFile("p.csv", "name,url\na,http://a\nb,http://b\na,http://c\n"),
			`p.yaml:1:1: name: the instance on line 2 already has this name (instance p-a, line 4 of p.csv)`},
		"a constant name": {folder("p.yaml", strings.Replace(partners(three, sendToURL), "-${instance.name}", "", 1)),
			"p.yaml:1:1: name: every instance would have this name; write one such as partner-${instance.name}"},
		"the name of another file": {folder("a.yaml", string(named("p-bb").Data), "p.yaml", partners(three, sendToURL)),
			`p.yaml:1:1: name: "p-bb" is already the name of the channel in a.yaml (instance p-bb, line 4)`},
		"an empty list": {inline("[]", sendToURL), "p.yaml:2:1: instances: the list is empty, so the file gives no channel; add an instance, or remove the file"},
		"only a header": {inFile("p.csv", "name,url\n"), "p.yaml:2:1: instances: the list is empty, so the file gives no channel; add an instance, or remove the file"},
		"no value":      {inline("", sendToURL), "p.yaml:2:11: instances: needs a value"},
		"too many":      {inFile("p.csv", "name\n"+strings.Repeat("a\n", 1001)), "p.yaml:2:1: instances: there are 1001, and the limit for one file is 1000"},
		"a mapping":     {inFile("all.yaml", "a: {url: x}"), "all.yaml:1:1: expected a list with a mapping for each instance, but found a mapping"},
		"a nested value": {inline("[{name: a, url: [x]}, b]", sendToURL),
			"p.yaml:2:28: instances.url: expected a single value, but found a list\n" +
				"p.yaml:2:34: instances: expected an instance, such as {name: acme}, but found a single value"},
		"one key twice": {inFile("p.csv", "name,Base URL,base_url\na,b,c\n"), `p.csv:1:1: the columns "Base_URL" and "base_url" are the same key; rename one`},
		"a test's name": {inFile("p.test.yaml", "- {name: a}"), "p.yaml:2:12: instances: a file named *.test.yaml holds tests; give the list of instances another name"},
		"an anchor of one instance": {inline("[{name: a, url: &u http://a}]", "type: send, url: *u"),
			"p.yaml:5:32: this alias refers to a part of one instance; move its anchor to a top-level x- key"},
		"a value that refers to another": {inline("[{name: a, url: '${instance.url}'}]", sendToURL),
			"p.yaml:5:32: url: a value of an instance cannot contain ${instance.…}; combine the values in this setting (instance p-a, line 2)"},
		"no instances": {folder("p.yaml", "name: ${instance.name}\ndevices: [{name: q, type: queue}]"),
			"p.yaml:1:7: name: ${instance.name} needs the top-level key instances, and cannot be used within it"},
	} {
		t.Run(name, func(t *testing.T) { checkFindings(t, c.files, c.want) })
	}
}

func TestFreeKeysHoldAnchors(t *testing.T) {
	const file = `x-retry: &retry {attempts: 5, max: 2m}
x-send: &send {type: send, url: '${instance.url}', retry: {<<: *retry, attempts: 7}}
x-partner: &partner {url: http://default}
x-unused: '${NOT_SET}'
name: p-${instance.name}
instances: [{<<: *partner, name: a}]
devices: [{name: store, type: queue}, {<<: *send, name: out}]
`
	out := parse(t, nil, file).Devices[1]
	if url := out.Config.(*sendConfig).URL.String(); url != "http://default" || out.Retry.Attempts != 7 || out.Retry.Max.Minutes() != 2 {
		t.Errorf("got %s and %+v", url, out.Retry)
	}
}

func TestTheSchemaKnowsTheSharedDefinitions(t *testing.T) {
	check := schemaCheck(t, newLoader(nil))
	for keys, valid := range map[string]bool{
		"x-a: [1]": true, "instances: [{name: a, n: 1}]": true, "instances: p.csv": true, "instances: {file: p.csv, delimiter: ';'}": true,
		"import: a.jq": true, "import: [a.jq]": true, "tables: {a: a.csv, b: {file: b.xlsx, sheet: One}}": true,
		"y-a: 1": false, "instances: []": false, "instances: [a]": false, "instances: [{a: [1]}]": false, "tables: {a: {sheet: One}}": false,
	} {
		if err := check(keys + "\nname: c\ndevices: [{name: q, type: queue}]"); (err == nil) != valid {
			t.Errorf("%s: want valid to be %t, got %v", keys, valid, err)
		}
	}
}

func TestAnInstanceValueStaysTextInAURL(t *testing.T) {
	const device = `type: send, url: '${instance.base}/${instance.path}?a=${instance.account}&b={{ "${instance.account}" }}'`
	channels := mustLoad(t, nil, folder("p.yaml", partners(`[{name: a, base: "http://h/x%20y", path: "v1/a#b", account: "A&B=1 +"}]`, device)))
	const want = `http://h/x%20y/v1/a%23b?a=A%26B%3D1%20%2B&b={{ "A&B=1 +" }}`
	if got := channels[0].Devices[1].Config.(*sendConfig).URL.String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnInstanceShowsNoValueOfAnother(t *testing.T) {
	file := "x-b: &b {pin: hidden-1}\nx-c: &c hidden-2\nx-url: &url http://shown\n" +
		partners("\n- {name: a, pin: '1', url: *url}\n- {name: b, <<: *b}\n- {name: c, pin: *c}", "type: send, url: *url, headers: {X-Api-Key: '${instance.pin}'}")
	if shown := mustLoad(t, nil, folder("p.yaml", file))[0].MaskedText; strings.Contains(shown, "hidden") || !strings.Contains(shown, "http://shown") {
		t.Errorf("the text is:\n%s", shown)
	}
}

func TestATableWithoutItsHeaderShowsNoValue(t *testing.T) {
	for _, row := range []string{"a,hidden,x", "a,hidden,hidden", "a,839201748392,x"} {
		_, findings := newLoader(nil).LoadFS(folder("p.yaml", partners("p.csv", sendToURL), "p.csv", row+"\nb,c,d\n"))
		if shown := findings.String(); shown == "" || strings.Contains(shown, "hidden") || strings.Contains(shown, "8392") {
			t.Errorf("%s: got %s", row, shown)
		}
	}
}
