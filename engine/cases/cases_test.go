package cases_test

import (
	"encoding/base64"
	"encoding/xml"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/cases"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

const orders = `name: orders
devices:
  - {name: store, type: queue, fields: {id: .id}}
  - {name: wanted, type: filter, keep: '$body != "no"', reason: not wanted}
  - name: erp
    type: http-send
    url: ${ERP:-http://erp}/orders
    headers: {X-Token: "${secret:TOKEN}", X-Shop: north}
    retry: {attempts: 2}
`

func write(t *testing.T, files map[string]string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, text := range files {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// run runs orders.test.yaml among files, and returns the report's text without the folder.
func run(t *testing.T, files map[string]string) (cases.Report, string) {
	t.Helper()
	dir := write(t, files)
	runner := cases.Runner{Loader: config.Loader{Kinds: builtin.Kinds()}}
	report := runner.Run(t.Context(), filepath.Join(dir, "orders.test.yaml"))
	return report, strings.ReplaceAll(report.String(), dir+string(filepath.Separator), "")
}

func runTests(t *testing.T, tests string) (cases.Report, string) {
	t.Helper()
	return run(t, map[string]string{"orders.yaml": orders, "orders.test.yaml": tests, "body.bin": "\xff\r\n"})
}

func oneTest(test string) string { return "tests:\n  - {name: t, " + test + "}\n" }

func TestWhatPassesAndWhatFails(t *testing.T) {
	t.Parallel()
	const ok = "ok   orders.test.yaml: t\n"
	long := strings.Repeat("x", 2000)
	sends := func(input, body string) string {
		return "input: {" + input + "}, expect: {sent: {erp: {" + body + "}}}"
	}
	for _, c := range []struct{ test, want string }{
		{sends(`body: '{"b": 1.10, "a": [1e2, -0]}'`, "json: {a: [100, 0], b: 1.1}"), ok},
		{sends("json: {z: 1.10, d: 2024-01-02, s: '7'}", `body: '{"z":1.10,"d":"2024-01-02","s":"7"}'`), ok},
		{sends("json: [123456789012345678901234567890, null, True, no]", `body: '[123456789012345678901234567890,null,true,"no"]'`), ok},
		{sends("json: 9007199254740993", "json: 9007199254740992"), "-9007199254740992\n       +9007199254740993"},
		{sends("json: 1e999999999", "json: 10e999999998"), ok},
		{sends("json: {a: 1}", "json: {a: '1'}"), "another body"},
		{sends("json: {a: 1, b: null}", "json: {a: 1}"), "another body"},
		{sends("body: '{} {}'", "json: {}"), "it is not JSON"},
		{sends("body: '${HOME}'", "base64: JHtIT01FfQ=="), ok},
		{sends("file: body.bin", "base64: /w0K"), ok},
		{sends("file: body.bin", `body: "\e[2J\n"`), `-\x1b[2J` + "\n       " + `+\xff\r`},
		{sends("body: "+long+"got", "body: "+long+"wanted"), "xwanted\n"},
		{sends("body: a", "body: ''"), "another body"},
		{sends("body: a", "target: 'POST http://erp/orders', headers: {x-shop: north}"), ok},
		{sends("body: a", "target: 'POST http://erp/'"), "another target"},
		{sends("body: a", "headers: {X-Shop: south}"), `the header "X-Shop" is "north", but "south" was expected`},
		{sends("body: a", "headers: {X-None: ''}"), "is not set"},
		{"input: {body: a}, expect: {sent: {orders/erp: []}}", "the number of calls by orders/erp is 1, but 0 was expected"},
		{"input: {body: no}, expect: {outcome: filtered, reason: wanted, route: [store]}", ok},
		{"input: {body: no}, expect: {reason: paid}", `the reason is "not wanted"`},
		{"input: {body: no}, expect: {route: [store, store]}", "the route is [orders/store]"},
		{"input: {json: {id: 7}}, expect: {fields: {id: 8}}", `the field "id" is "7"`},
		{"input: {key: k, meta: {n: 1.0}}, expect: {message: {key: k, meta: {n: 1}}}", ok},
		{"input: {key: k}, expect: {message: {key: l}}", `the key is "k"`},
		{"input: {meta: {n: 1}}, expect: {message: {meta: {n: '1'}}}", `another "n"`},
		{"input: {}, replies: {erp: {status: 500}}, expect: {outcome: errored, sent: {erp: [{}, {}]}}", ok},
		{"input: {}, replies: {erp: [{status: 500}, {}]}, expect: {outcome: processed}", ok},
		{"input: {}, replies: {erp: {outage: down}}, expect: {outcome: queued, reason: down}", ok},
		{
			"input: {}, replies: {erp: [{outage: down}, {}]}, expect: {sent: {erp: {}}}",
			"reply 2 to erp was never used, since its number of calls is 1; an outage",
		},
		{"input: {}, replies: {erp: [{status: 400}, {status: 500}]}, expect: {outcome: errored}", "orders.test.yaml:2: reply 2 to erp was never used"},
		{"input: {body: no}, replies: {erp: {status: 500}}, expect: {route: [store]}", "reply 1 to erp was never used"},
		{"input: {body: no}, replies: {erp: {}}, expect: {route: [store]}", ok},
	} {
		report, got := runTests(t, oneTest(c.test))
		missingFailure := c.want != ok && !strings.HasPrefix(got, "FAIL")
		if !strings.Contains(got, c.want) || report.Findings != nil || missingFailure {
			t.Errorf("%s\ngave %s\nwant %s", c.test, got, c.want)
		}
	}
}

func TestAFailureShowsItsLineItsDiffAndTheSteps(t *testing.T) {
	t.Parallel()
	_, got := runTests(t, `env: {TOKEN: open-sesame}
tests:
  - name: an order
    input: {json: {id: 1, note: open-sesame}}
    replies: {erp: {status: 404}}
    expect:
      sent:
        erp:
          - headers: {X-Token: open-sesame}
            json: {id: 2, note: open-sesame}
      outcome: processed
`)
	want := `(?s)^FAIL orders.test.yaml: an order
     orders.test.yaml:10: call 1 by erp has another body
.*-  "id": 2,
       \+  "id": 1,
.*orders.test.yaml:11: the outcome is errored .*404.*, but processed was expected
     in orders/store: errored.*  erp: .*POST http://erp/orders \(404`
	if !regexp.MustCompile(want).MatchString(got) || strings.Contains(got, "sesame") || strings.Contains(got, "X-Token") {
		t.Errorf("got:\n%s", got)
	}
}

func TestFindings(t *testing.T) {
	t.Parallel()
	const fine = "input: {}, expect: {outcome: processed}"
	for _, c := range []struct{ tests, want string }{
		{"", `1:1: the key "tests" is required`},
		{"tests: []", "1:8: tests: needs a value"},
		{"- name: t", "expected a mapping with the key tests"},
		{oneTest(fine) + "  - {name: t, " + fine + "}", `3:6: tests[1].name: "t" is already the name`},
		{oneTest(fine) + "---\n" + oneTest(fine), "one list of tests"},
		{oneTest(fine) + strings.Repeat("#", 1<<20), "larger than the limit of 1MB"},
		{oneTest(fine) + "channel: gone.yaml", "gone.yaml:1:1: cannot be read"},
		{oneTest(fine) + "env: {ERP: 'ftp://erp'}", "orders.yaml:7:"},
		{oneTest("input: {}"), "expects nothing"},
		{oneTest("input: {}, expect: {sent: {}, message: {}}"), "expects nothing"},
		{oneTest("input: {}, expect: {outcom: errored}"), `did you mean "outcome"?`},
		{oneTest("input: {}, expect: {outcome: done}"), "is not a choice"},
		{oneTest("input: {}, expect: {sent: {erp: {body: }}}"), "body: needs a value"},
		{oneTest("input: {}, expect: {sent: {epr: []}}"), `did you mean "erp"?`},
		{oneTest("input: {}, expect: {sent: {wanted: []}}"), `"wanted" is no device whose calls`},
		{oneTest("input: {}, expect: {route: [orders/stor]}"), `did you mean "orders/store"?`},
		{oneTest("queue: other, " + fine), `"orders/other" is no queue`},
		{oneTest("replies: {crm: {}}, " + fine), `2:25: tests[0].replies.crm: "crm" is no device`},
		{oneTest("replies: {erp: {}, orders/erp: {}}, " + fine), "the same device"},
		{oneTest("replies: {erp: {status: 5000}}, " + fine), "from 100 to 599"},
		{oneTest("replies: {erp: {status: 200, outage: x}}, " + fine), "give one of them"},
		{oneTest("input: {json: 1, body: a}, expect: {reason: a}"), "given by json already"},
		{oneTest("input: {json: {zip: 01234}}, expect: {reason: a}"), "01234 is not a valid JSON number"},
		{oneTest("input: {json: {a: 1, a: 2}}, expect: {reason: a}"), "already set"},
		{oneTest("input: {base64: '*'}, expect: {reason: a}"), "base64: cannot be decoded"},
		{oneTest("input: {file: .}, expect: {reason: a}"), "not a regular file"},
	} {
		report, got := runTests(t, c.tests)
		if !strings.Contains(got, c.want) || report.Findings == nil || report.Results != nil {
			t.Errorf("%.200s\ngave %s\nwant %s", c.tests, got, c.want)
		}
	}
}

func TestLineEndingsAndEncodingsOfATestFile(t *testing.T) {
	t.Parallel()
	const tests = "tests:\n  - name: t\n    input:\n      body: |\n        Zoë\n    expect: {sent: {erp: {base64: Wm/Dqwo=}}}\n"
	windows := strings.ReplaceAll(tests, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, saved := range []string{tests, "\uFEFF" + windows, wide} {
		if _, got := runTests(t, saved); !strings.HasPrefix(got, "ok") {
			t.Errorf("%q gave %s", saved, got)
		}
	}
}

func TestTheProcessEnvironmentIsNotRead(t *testing.T) {
	t.Setenv("ERP", "http://elsewhere")
	if _, got := runTests(t, oneTest("input: {}, expect: {sent: {erp: {target: 'POST http://erp/orders'}}}")); !strings.HasPrefix(got, "ok") {
		t.Error(got)
	}
}

func TestHandOversAreFollowed(t *testing.T) {
	t.Parallel()
	_, got := run(t, map[string]string{
		"orders.yaml": `name: orders
devices:
  - {name: store, type: queue}
  - {name: unpack, type: split, items: .}
  - {name: items, type: queue}
  - {name: sort, type: branch, routes: [{when: . == 0, to: orders/items}, {when: . > 1, to: far/store}], otherwise: filtered}
`,
		"below/other.yml": "name: far\ndevices: [{name: store, type: queue}, {name: erp, type: http-send, url: 'http://erp'}]",
		"unrelated.yaml":  "name: ${UNSET}\ndevices: 7",
		"orders.test.yaml": `tests:
  - name: replies count over all parts
    input: {json: [1, 2, 3]}
    replies: {far/erp: [{}, {status: 400}]}
    expect: {outcome: errored, message: {json: 3}, route: [store, items, far/store], sent: {far/erp: [{json: 2}, {json: 3}]}}
  - {name: a filtered part counts, input: {json: [2, 1]}, expect: {outcome: filtered}}
  - {name: a loop ends, queue: items, input: {json: 0}, expect: {outcome: errored, reason: hop limit}}
`,
	})
	if strings.Count(got, "ok   ") != 3 {
		t.Error(got)
	}
}

func TestASplitHasNoCallsToExpect(t *testing.T) {
	t.Parallel()
	report, got := run(t, map[string]string{
		"orders.yaml":      "name: orders\ndevices: [{name: store, type: queue}, {name: unpack, type: split, items: .}, {name: items, type: queue}]",
		"orders.test.yaml": oneTest("input: {json: [1]}, expect: {sent: {unpack: []}}"),
	})
	if report.Findings == nil || !strings.Contains(got, "unpack calls nothing") {
		t.Error(got)
	}
}

func TestARefusalMayBeADevicesOwnFailure(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"orders.yaml":      "name: orders\ndevices: [{name: store, type: queue}, {name: unpack, type: split, items: .}, {name: items, type: queue}]",
		"orders.test.yaml": oneTest("input: {json: 1}, expect: {outcome: processed}"),
	}
	_, got := run(t, files)
	reason := regexp.MustCompile(`unpack: fail \((.*)\)`).FindStringSubmatch(got)
	if reason == nil {
		t.Fatal(got)
	}
	files["orders.test.yaml"] = oneTest("input: {json: 1}, replies: {unpack: {refusal: " + strconv.Quote(reason[1]) + "}}, expect: {outcome: errored}")
	_, got = run(t, files)
	if !strings.HasPrefix(got, "ok") {
		t.Error(got)
	}
}

func TestALoopThatMultipliesMessagesIsStopped(t *testing.T) {
	t.Parallel()
	_, got := run(t, map[string]string{
		"orders.yaml":      "name: orders\ndevices: [{name: store, type: queue}, {name: b, type: branch, routes: [{to: orders/store}, {to: twin/store}]}]",
		"twin.yaml":        "name: twin\ndevices: [{name: store, type: queue}, {name: b, type: branch, routes: [{to: orders/store}, {to: twin/store}]}]",
		"big":              strings.Repeat("x", 4<<20),
		"orders.test.yaml": oneTest("input: {file: big}, expect: {outcome: errored}"),
	})
	if !strings.Contains(got, "or 1GB; look for a loop") {
		t.Error(got)
	}
}

func TestMarshalKeepsEveryBodyAndItsMetadata(t *testing.T) {
	dir := write(t, map[string]string{"c.yaml": "name: c\ndevices: [{name: store, type: queue}]"})
	runner := cases.Runner{}
	pieces := rapid.SampledFrom([]string{
		"", " ", "\n", "\r", "\t", "a", "é", "\x00", "\xff", "\x1b", "\u0085", "\u2028", "\uFEFF", "#", ": ", "- ", "'", "${A}", "null", "~", "007",
		"1.10", "1e999", `"<<"`, `"2024-01-02"`, `"true"`, `"1e999"`, `"\u00e9"`, `{"<<":1,"":{},"7":[]}`, `{"a":1,"a":2}`, `["x\ny",-0,12345678901234567890123]`,
	})
	proptest.Check(t, func(t *rapid.T) {
		body := strings.Join(rapid.SliceOfN(pieces, 0, 3).Draw(t, "pieces"), "")
		meta := cases.MetaOf(devices.Metadata{"text": devices.Text(strings.ToValidUTF8(body, "")), "number": devices.Number("1.10")})
		want := cases.Message{Content: cases.Content{Base64: base64.StdEncoding.EncodeToString([]byte(body))}, Meta: meta}
		text, err := cases.Marshal(cases.File{Tests: []cases.Test{{
			Name: "t", Input: cases.Message{Content: cases.ContentOf([]byte(body)), Meta: meta}, Expect: cases.Expect{Message: &want},
		}}})
		file := filepath.Join(dir, "c.test.yaml")
		if err != nil || os.WriteFile(file, text, 0o600) != nil {
			t.Fatalf("cannot write %q: %v", body, err)
		}
		if got := runner.Run(t.Context(), file).String(); !strings.HasPrefix(got, "ok") {
			t.Fatalf("%s\n%s", text, got)
		}
	})
	if got := cases.ContentOf([]byte(`{"b":1.10,"a":"2024-01-02"}`)); got.JSON == "" {
		t.Errorf("compact JSON became %+v", got)
	}
}

func TestJUnitIsValidWhateverTheText(t *testing.T) {
	t.Parallel()
	const odd = "<a> & ]]> \x00\xff\x1b"
	text, err := cases.JUnit([]cases.Report{
		{File: odd, Results: []cases.Result{{Name: "fine", Opaque: []string{"mine"}}, {Name: odd, Failures: []cases.Failure{{Line: 3, Text: odd}}}}},
		{File: "b", Findings: config.Findings{{File: "b", Line: 1, Column: 1, Message: odd}}},
	})
	var got struct {
		Tests    int      `xml:"tests,attr"`
		Failures []string `xml:"testsuite>testcase>failure"`
		Errors   []string `xml:"testsuite>testcase>error"`
		Output   string   `xml:"testsuite>testcase>system-out"`
	}
	if err != nil || xml.Unmarshal(text, &got) != nil || got.Tests != 3 || len(got.Failures) != 1 || len(got.Errors) != 1 ||
		!strings.Contains(got.Failures[0], ":3: <a> & ]]>") || !strings.Contains(got.Output, "taken to pass: mine") {
		t.Errorf("%v, %+v:\n%s", err, got, text)
	}
}
