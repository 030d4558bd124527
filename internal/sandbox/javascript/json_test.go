package javascript

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dop251/goja"
	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/worker"
	"github.com/sluice-engine/sluice/internal/testkit/jsontest"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

// runScript runs a script in this process.
func runScript(t *testing.T, source, body string) worker.Output {
	t.Helper()
	runner, err := Compile(worker.Source{Text: source, Depth: 100})
	if err != nil {
		t.Fatal(err)
	}
	return runner.Run(t.Context(), devices.NewMessage([]byte(body)), worker.Input{MaxBody: devices.MB})
}

// describe is JavaScript that lists what a script can observe of a value, and then changes each array and object in it.
const describe = `function describe(v) {
	if (v === null || typeof v != "object") return [typeof v, Object.is(v, -0), v, typeof v == "string" && v.length]
	const names = []
	for (const name in v) names.push(name)
	const flags = Object.values(Object.getOwnPropertyDescriptors(v)).map(d => [d.writable, d.enumerable, d.configurable])
	const seen = [Array.isArray(v), v instanceof Array, Object.getPrototypeOf(v) === Object.prototype, names, Object.keys({...v}), flags,
		JSON.stringify(v), Object.values(v).map(describe)]
	if (Array.isArray(v)) v.push(1); else { delete v.a; v.added = 1 }
	return seen
}
`

func TestABodyIsWhatTheEnginesOwnJSONGives(t *testing.T) {
	// The engine keeps the digits of these numbers too.
	texts := jsontest.Text("0", "-0", "12", "-1.5", "1e-7", "9007199254740991")
	proptest.Check(t, func(rt *rapid.T) {
		text := "[" + texts.Draw(rt, "first") + "," + texts.Draw(rt, "second") + "]"
		engine := goja.New()
		check(engine.Set("text", text))
		want := must(engine.RunString(describe + `const body = JSON.parse(text); JSON.stringify([describe(body), body])`)).String()
		for _, read := range []string{"msg.body", "JSON.parse(msg.text)"} {
			got := runScript(t, describe+`const body = `+read+`; msg.body = [describe(body), body]`, text)
			if got.Data != want {
				rt.Fatalf("%s gives\n%s (%s), want\n%s", read, got.Data, got.Reason, want)
			}
		}
	})
}

func TestABodyThatIsOnlyReadKeepsItsBytes(t *testing.T) {
	texts := jsontest.Text("0", "12", "-1.10", "1E2", "-0.0", "1e-400", "-0", "9007199254740993", "6.02e23", "1e400")
	proptest.Check(t, func(rt *rapid.T) {
		for range 5 {
			text := texts.Draw(rt, "text")
			if got := runScript(t, `msg.body = msg.body`, text); got.Result != devices.Pass() || got.Type != "" {
				rt.Fatalf("got %+v", got)
			}
		}
	})
}

func TestWhatCountsAsAChangeOfTheBody(t *testing.T) {
	var names strings.Builder
	for i := range 20 {
		fmt.Fprintf(&names, `"n%d": 0, `, i)
	}
	for _, c := range []struct{ source, body, want string }{
		{`msg.body`, `{` + names.String() + `"z": 0}`, ""},
		{`msg.body`, `{` + names.String() + `"n3": 1}`, ""},
		{`msg.body`, `{` + names.String() + `"3": 1}`, ""},
		{`msg.body = {...msg.body}`, `{"a": "\u0062"}`, ""},
		{`msg.body.a = 2; msg.body.a = 1`, `{"a": 1}`, ""},
		{`BigInt.prototype.toJSON = () => "big"; msg.body`, `[ 9007199254740993 ]`, ""},
		{`Array.prototype.toJSON = () => "list"; msg.body`, `{"a": []}`, ""},
		{`Object.prototype.toJSON = () => 1; msg.body`, `{"a": 1}`, ""},
		{`msg.body.a = "ab"`, `{"a": "a b"}`, `{"a":"ab"}`},
		{`msg.body = {b: 2, a: msg.body.a}`, `{"a": 1, "b": 2}`, `{"b":2,"a":1}`},
		{`msg.body[0] = "\ud800"`, `["\ud800"]`, `["\ud800"]`},
	} {
		if got := runScript(t, c.source, c.body); got.Result != devices.Pass() || got.Data != c.want {
			t.Errorf("%s on %s: got %+v, want %q", c.source, c.body, got, c.want)
		}
	}
}

func TestJSONParseNamesTheMistake(t *testing.T) {
	for text, want := range map[string]string{
		"":       "the JSON ends too soon",
		`{"a":[`: "the JSON ends too soon",
		"1 2":    "text follows the JSON value",
		"[1,]":   "invalid character ']' looking for beginning of value",
	} {
		if got := runScript(t, `JSON.parse(msg.text)`, text); !strings.HasPrefix(got.Reason, "SyntaxError: JSON.parse: "+want) {
			t.Errorf("%q: got %q, want %q", text, got.Reason, want)
		}
	}
}
