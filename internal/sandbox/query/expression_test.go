package query

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
)

func message(body string) *devices.Message {
	m := devices.NewMessage([]byte(body))
	m.ID, m.Key, m.Attempt = "41", "k", 2
	m.Meta = devices.Metadata{
		"text": devices.Text("12"), "number": devices.Number("1.10"), "binary": devices.Binary([]byte{0xff, 0}),
		"json": devices.JSON(`{"a":[1.0]}`), "broken": devices.JSON("{"),
	}
	return m
}

func mustCompile(t testing.TB, source string, limits Limits) *expression {
	t.Helper()
	e, err := Compile(source, limits)
	if err != nil {
		t.Fatalf("compiling %s: %v", source, err)
	}
	return e.(*expression)
}

// outcome returns the result as JSON, "nothing", or the error's text.
func outcome(ctx context.Context, e devices.Expression, m *devices.Message) string {
	value, ok, err := e.Eval(ctx, m)
	switch {
	case err != nil:
		return err.Error()
	case !ok:
		return "nothing"
	}
	text, _ := gojq.Marshal(value)
	return string(text)
}

func TestEval(t *testing.T) {
	const order = `<?xml version="1.0"?><o id="7" xmlns:p="urn:p"><n>1</n><n>2</n><p:c><![CDATA[a<b]]></p:c></o>`
	for _, tt := range []struct{ source, body, want string }{
		{".a.b", `{"a":{"b":1}}`, "1"},
		{".a.b.c", `{}`, "null"},
		{`."a b"["c"]`, `{"a b":{"c":true}}`, "true"},
		{".a", "\uFEFF {\"a\":1}\n", "1"},
		{".", "plain text", `"plain text"`},
		{".", "", `""`},
		{".", `{"a":1} {"a":2}`, `"{\"a\":1} {\"a\":2}"`},
		{".", "12 monkeys", `"12 monkeys"`},
		{".c = 1", `{"a":12345678901234567890123,"b":1.10}`, `{"a":12345678901234567890123,"b":1.10,"c":1}`},
		{".a + 1", `{"a":9007199254740993}`, "9007199254740994"},
		{"empty", "{}", "nothing"},
		{"$body", ` {"a": 1}`, `" {\"a\": 1}"`},
		{"[$key, $id, $attempt]", "", `["k","41",2]`},
		{`{$key, b: "\($id)"}`, "", `{"b":"41","key":"k"}`},
		{"$meta", "", `{"binary":"/wA=","broken":"{","json":{"a":[1.0]},"number":1.10,"text":"12"}`},
		{"$meta.json.a", "", "[1.0]"},
		{"$meta.absent.a", "", "null"},
		{". as $key | $key", "5", "5"},
		{"def input: 1; input", "", "1"},
		{`xpath("/o/@id")`, "\uFEFF" + order, `"7"`},
		{`xpath("/")`, order, `"12a<b"`},
		{`xpath("//none")`, order, "null"},
		{`xpath("//n")`, order, `["1","2"]`},
		{`[xpath("/o/@id", "//none", "//n") | [strings, arrays[]]]`, order, `[["7"],[],["1","2"]]`},
		{`[xpath("count(//n)"), xpath("//n = 2"), xpath("string(/)")]`, order, `[2,true,"12a<b"]`},
		{`[xpath("//p:c"), xpath("//p:c/text()")]`, order, `["a<b","a<b"]`},
		{`2 | xpath("//n[\(.)]")`, order, `"2"`},
		{`xpath("/a")`, "<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><a>\xe9</a>", `"é"`},
		{`try xpath("/a") catch "not XML"`, "{}", `"not XML"`},
	} {
		if got := outcome(t.Context(), mustCompile(t, tt.source, Limits{}), message(tt.body)); got != tt.want {
			t.Errorf("%s on %q: got %s, want %s", tt.source, tt.body, got, tt.want)
		}
	}
}

func TestErrorsArePermanentAndShort(t *testing.T) {
	long := `"` + strings.Repeat("é", 10_000) + `"`
	for _, tt := range []struct{ source, body, want string }{
		{".a.b", `{"a":1}`, "expected an object but got: number"},
		{".a", long, "expected an object"},
		{"error(.)", long, "jq: error: éé"},
		{"tonumber", long, "tonumber cannot be applied"},
		{".[]", "[1,2]", "more than one result"},
		{`1, error("late")`, "", "late"},
		{`xpath("/a")`, "<" + long[1:], "needs a body of XML"},
		{`xpath("/a")`, `<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>`, "needs a body of XML"},
		{`xpath(1)`, "<a/>", "xpath takes a string"},
		{`xpath("/" + "[")`, "<a/>", "invalid XPath"},
		{".", strings.Repeat("[", 1_000_000), "JSON is nested deeper than the limit of 1000"},
		{`xpath("/a")`, strings.Repeat("<a>", 1001) + strings.Repeat("</a>", 1001), "XML is nested deeper than the limit of 1000"},
		{"reduce range(1001) as $i (1; [.])", "", "result of jq is nested deeper"},
	} {
		_, _, err := mustCompile(t, tt.source, Limits{}).Eval(t.Context(), message(tt.body))
		if !devices.IsPermanent(err) || !strings.Contains(err.Error(), tt.want) || len(err.Error()) > 250 {
			t.Errorf("%s: got %v, want a short permanent error with %q", tt.source, err, tt.want)
		}
	}
}

func TestDepthLimitIsExact(t *testing.T) {
	for _, tt := range []struct{ source, body, want string }{
		{"[.[0].a]", `[{"a":1},{},[]]`, "[1]"},
		{".[0]", `[{"a":[]}]`, "the body's JSON is nested deeper than the limit of 2"},
		{".[0]", `["[[[\"[[["]`, `"[[[\"[[["`},
		{".", "[INFO] [[[", `"[INFO] [[["`},
		{".", "{} [[[", `"{} [[["`},
		{`xpath("/a/b")`, "<a><b>1</b></a>", `"1"`},
		{`xpath("/a/b")`, "<a><b><c/></b></a>", "jq: xpath needs a body of XML: line 1: the XML is nested deeper than the limit of 2"},
	} {
		if got := outcome(t.Context(), mustCompile(t, tt.source, Limits{Depth: 2}), message(tt.body)); got != tt.want {
			t.Errorf("%s on %s: got %s, want %s", tt.source, tt.body, got, tt.want)
		}
	}
}

func TestEndlessProgramsAreStopped(t *testing.T) {
	body := "<a>" + strings.Repeat("<b/>", 1000) + "</a>"
	for _, source := range []string{
		"def f: f; f",
		"try until(false; .) catch 1",
		"reduce range(200) as $i (1; [., .])",
		`try xpath("count(//b[count(../b[count(../b[count(../b) > 0]) > 0]) > 0])") catch 1`,
	} {
		_, _, err := mustCompile(t, source, Limits{Time: 20 * time.Millisecond}).Eval(t.Context(), message(body))
		if !devices.IsPermanent(err) || !strings.Contains(err.Error(), "limit of 20ms") {
			t.Errorf("%s at its limit: got %v", source, err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, _, err = mustCompile(t, source, Limits{Time: time.Hour}).Eval(ctx, message(body))
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || devices.IsPermanent(err) {
			t.Errorf("%s at its caller's deadline: got %v", source, err)
		}
	}
}

func TestCompileErrors(t *testing.T) {
	for source, want := range map[string]string{
		" # nothing":              "empty",
		"def f: 1;":               "empty",
		".é b":                    "character 2",
		".a |":                    "ends too soon",
		"nosuch":                  "not defined: nosuch/0",
		"env.HOME":                "cannot read the environment",
		"{$ENV}":                  "cannot read the environment",
		`"\(input)"`:              "not available",
		"[inputs]":                "not available",
		"debug":                   "not available",
		"stderr":                  "not available",
		"def f: halt_error(1); f": "not available",
		`import "a" as a; .`:      "cannot import",
		`xpath("//a[")`:           "invalid XPath",
		`xpath("//a b")`:          "left over",
		`xpath("")`:               "XPath is empty",
		`xpath("/a"), $__run`:     "reserved",
	} {
		if e, err := Compile(source, Limits{}); e != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", source, err, want)
		}
	}
}

func TestConditions(t *testing.T) {
	for source, want := range map[string]string{
		".a == 1": "true <nil>", ".a > 1": "false <nil>", ".a": "gave 1", ".b": "gave null", "empty": "gave nothing",
	} {
		answer, err := mustCompile(t, source, Limits{}).Test(t.Context(), message(`{"a":1}`))
		if got := fmt.Sprint(answer, err); !strings.HasSuffix(got, want) || err != nil && !devices.IsPermanent(err) {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

func TestValue(t *testing.T) {
	for source, want := range map[string]devices.Value{
		`"a"`: devices.Text("a"), `""`: devices.Text(""), ".": devices.Number("1.10"), "2": devices.Number("2"),
		"1 / 4": devices.Number("0.25"), "99999999999999999999 + 1": devices.Number("100000000000000000000"),
		"false": devices.JSON("false"), `{a: "<"}`: devices.JSON(`{"a":"<"}`), "null": {}, "empty": {}, "nan": {},
	} {
		got, ok, err := mustCompile(t, source, Limits{}).Value(t.Context(), message("1.10"))
		if got != want || ok != (want != devices.Value{}) || err != nil {
			t.Errorf("%s: got %+v, %v, %v, want %+v", source, got, ok, err, want)
		}
	}
}

func TestMetadataNumbersBecomeJSON(t *testing.T) {
	e := mustCompile(t, "$meta.n", Limits{})
	for digits, want := range map[string]string{
		"-1.50e3": "-1.50e3", "+5": "5", "007": "7", "-.5": "-0.5", "5.": "5", "0": "0", "": `""`, "1x": `"1x"`, "1 2": `"1 2"`,
	} {
		if got := outcome(t.Context(), e, &devices.Message{Meta: devices.Metadata{"n": devices.Number(digits)}}); got != want {
			t.Errorf("%q: got %s, want %s", digits, got, want)
		}
	}
}

func TestProgramsLeaveTheParsedBodyAlone(t *testing.T) {
	const body = `{"a":[3,1,2],"o":{"n":1.10}}`
	m := message(body)
	for _, source := range []string{
		".a[0] = 9", ".o.n += 1", "del(.a[1], .o.n)", ".a |= sort", ".a[:1] + [7]", "[.a[:1], [8]] | add",
		"[.o, {x: 1}] | add", ". * {o: {x: 1}}", ".a[1:] = [5]", ".a | reverse", `walk(if type == "number" then 0 end)`,
	} {
		if _, _, err := mustCompile(t, source, Limits{}).Eval(t.Context(), m); err != nil {
			t.Fatal(err)
		}
		if got := outcome(t.Context(), mustCompile(t, ".", Limits{}), m); got != body {
			t.Fatalf("after %s the body is %s", source, got)
		}
	}
}

func TestOneProgramServesManyGoroutines(t *testing.T) {
	e := mustCompile(t, `[xpath("/a/b[2]"), xpath("sum(//b)"), xpath("//b = 1"), xpath("(//b)[last()]"), xpath("//c | //b[1]")]`, Limits{})
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for n := range 50 {
				got := outcome(t.Context(), e, message(fmt.Sprintf("<a><b>1</b><b>%d</b></a>", n)))
				if want := fmt.Sprintf(`["%d",%d,true,"%[1]d","1"]`, n, n+1); got != want {
					t.Errorf("got %s, want %s", got, want)
					return
				}
			}
		})
	}
	group.Wait()
}
