package query

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

func mustImport(t testing.TB, scope Scope, libraries ...string) Scope {
	t.Helper()
	for _, text := range libraries {
		var err error
		scope, err = scope.Import(text)
		if err != nil {
			t.Fatalf("importing %s: %v", text, err)
		}
	}
	return scope
}

func sourceIn(scope Scope, text string) *Source {
	source := &Source{Scope: scope}
	source.Write(text)
	return source
}

func mustCompileIn(t testing.TB, scope Scope, text string) *expression {
	t.Helper()
	e, err := sourceIn(scope, text).Expression(Limits{})
	if err != nil {
		t.Fatalf("compiling %s: %v", text, err)
	}
	return e.(*expression)
}

// checkEverywhere runs a program where its plan says, and in a worker.
func checkEverywhere(t *testing.T, e *expression, body, want string) {
	t.Helper()
	inWorker := *e
	inWorker.cost = unbounded
	for _, variant := range []*expression{e, &inWorker} {
		if got := outcome(t.Context(), variant, message(body)); got != want {
			t.Errorf("%s with the cost %v: got %s, want %s", e, variant.cost, got, want)
		}
	}
}

func TestImportedDefinitionsRun(t *testing.T) {
	scope := mustImport(t, Scope{}, `
		# a comment with "a quote
		def one: 1;
		def uses_one: one;
		def twice(f): f | f;
		def add_to($n): . + $n;
		def factorial: if . < 2 then 1 else . * (. - 1 | factorial) end;
		def origin: "\($meta.text)/\($key)";
		def seconds: fromdate;
		def reverse: "mine"; # no line break follows`,
		`def one: 100; def later: one + uses_one;`, "")
	for program, want := range map[string]string{
		`[one, uses_one, later]`:                   `[100,1,101]`,
		`.n | twice(twice(. + 1))`:                 `9`,
		`.n | add_to(.)`:                           `10`,
		`.n | factorial`:                           `120`,
		`origin`:                                   `"12/k"`,
		`"x" as $key | origin`:                     `"12/k"`,
		`"1970-01-01T00:00:01.5Z" | seconds`:       `1.5`,
		`reverse`:                                  `"mine"`,
		`def one: 7; [one, uses_one]`:              `[7,1]`,
		`def add_to: 7; [add_to, (1 | add_to(1))]`: `[7,2]`,
	} {
		checkEverywhere(t, mustCompileIn(t, scope, program), `{"n":5}`, want)
	}
	checkEverywhere(t, mustCompileIn(t, mustImport(t, Scope{}, `def id: xpath("/a/@id");`), "id"), `<a id="7"/>`, `"7"`)
}

func TestADefinitionIsAnalyzedLikeItsBody(t *testing.T) {
	scope := mustImport(t, Scope{}, `
		def id: .order.id;
		def who: $meta.text;
		def pair(f): {z: f, a: f};
		def scaled($n): .price * $n;
		def length: [range(1e9)];
		def keys: [keys];
		def unused: $body;`)
	for call, written := range map[string]string{
		`id`:           `.order.id`,
		`who`:          `$meta.text`,
		`pair(id)`:     `{z: .order.id, a: .order.id}`,
		`map(who)`:     `map($meta.text)`,
		`scaled(.qty)`: `.qty as $n | .price * $n`,
		`length`:       `[range(1e9)]`,
		`keys`:         `def keys: [keys]; keys`,
	} {
		describe := func(e *expression) []any {
			return []any{e.cost, e.reads, e.path, e.variables, e.readsMeta(), e.readsText, writtenKeys(e)}
		}
		got := describe(mustCompileIn(t, scope, call))
		if want := describe(mustCompile(t, written, Limits{})); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", call, got, want)
		}
	}
	if got := mustCompileIn(t, scope, `pair(id)`).program.Definitions; got != "def id: .order.id;def pair(f): { z: f, a: f };" {
		t.Errorf("a worker would get %s", got)
	}
	if e := mustCompileIn(t, scope, `.id`); e.program.Definitions != "" || e.path == nil {
		t.Errorf("a program that calls no definition has %+v", e)
	}
}

func TestInliningChangesNoResult(t *testing.T) {
	const body = `{"a":{"b":1},"s":"text"}`
	proptest.Check(t, func(rt *rapid.T) {
		for range 10 {
			inner := drawProgram(rt, rapid.IntRange(0, 1).Draw(rt, "depth"))
			outer := strings.Replace(drawProgram(rt, 1), "(", "(f | ", 1)
			library := fmt.Sprintf("def inner: %s; def outer(f): %s; def value($f): %[2]s;", inner, outer)
			program := rapid.SampledFrom([]string{"inner", "inner.b", "outer(inner)", "outer(outer(.a))", "value(inner)"}).Draw(rt, "program")
			quick := mustCompileIn(t, mustImport(t, Scope{}, library), program)
			full := *quick
			full.path, full.reads = nil, &selection{whole: true}
			want := outcome(t.Context(), &full, message(body))
			if got := outcome(t.Context(), quick, message(body)); got != want {
				rt.Fatalf("%s %s: got %s, want %s", library, program, got, want)
			}
			if quick.reads.whole {
				continue
			}
			if got := outcome(t.Context(), quick, message(padded(body))); got != want {
				rt.Fatalf("%s %s: a narrowed body gives %s, want %s", library, program, got, want)
			}
		}
	})
}

func TestDefinitionsThatDoubleAreNotInlined(t *testing.T) {
	library := "def d0: .;"
	for i := range 60 {
		library += fmt.Sprintf("def d%d: d%d + d%[2]d;", i+1, i)
	}
	if e := mustCompileIn(t, mustImport(t, Scope{}, library), "d60"); !math.IsInf(e.cost.factor, 1) || !e.reads.whole {
		t.Errorf("the cost is %v, and it reads %+v", e.cost, e.reads)
	}
}

func TestLibraryErrorsHaveAPosition(t *testing.T) {
	many := strings.Repeat("def a: lookup(.t; 1);\n", 40)
	// The error is expected at the ^.
	for marked, want := range map[string]string{
		"def a: 1;\ndef b: 1 ^];":            "unexpected token",
		"def a: 1;\ndef b: ^1":               "ends too soon",
		"def a: 1;\ndef b: ^c;\ndef c: 1;":   "function not defined: c/0",
		"def a: ^$nothing;":                  "variable not defined: $nothing",
		"def a: ^env.HOME;":                  "cannot read the environment",
		"def env(x): 1; def a: ^env;":        "cannot read the environment",
		"def a: ^$ENV;":                      "cannot read the environment",
		"def a: ^input;":                     "input is not available",
		"def a: ^$__run;":                    "is reserved",
		"def a: 1; ^a":                       "only definitions",
		many + `def b: ^lookup("none"; .a);`: `there is no table "none"`,
		`def b: ^lookup("none", .a);`:        "with semicolons",
	} {
		_, err := Scope{}.Import(strings.Replace(marked, "^", "", 1))
		at, ok := errors.AsType[*SourceError](err)
		if !ok || at.Offset != strings.Index(marked, "^") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %#v (%[2]v), want %q", marked, err, want)
		}
	}
	if _, err := (Scope{}).Import(`import "other" as o; def a: 1;`); err == nil || !strings.Contains(err.Error(), "cannot import") {
		t.Errorf("a module gave %v", err)
	}
}

func TestADefinitionAboutAReply(t *testing.T) {
	scope := mustImport(t, Scope{}, `def created: [$status, $headers.Location]; def other: 1;`)
	source := sourceIn(scope, "created")
	if _, err := source.Expression(Limits{}); err == nil || !strings.Contains(err.Error(), "variable not defined: $status") {
		t.Errorf("outside of a reply: %v", err)
	}
	source.OnReply = true
	e, err := source.Expression(Limits{})
	if err != nil || !Reads(e, "$headers") {
		t.Fatalf("got %v, or a program that does not read $headers", err)
	}
	reply := Reply(message(""), devices.Number("201"), map[string]string{"location": "/1"}, nil)
	if got := outcome(t.Context(), e, reply); got != `[201,"/1"]` {
		t.Errorf("got %s", got)
	}
}

func TestATemplateEscapesTheResultOfADefinitionOnce(t *testing.T) {
	scope := mustImport(t, Scope{}, `def name: .name; def encoded($v): $v | tojson;`)
	template, err := sourceIn(scope, `{"a": "{{ name }}", "b": {{ encoded(name) }}}`).Template(Limits{})
	if err != nil {
		t.Fatal(err)
	}
	got, err := RenderAs(template, formats.Named("json"), true)(t.Context(), message(`{"name":"\""}`))
	if want := `{"a": "\"", "b": "\""}`; got != want {
		t.Errorf("got %s, %v, want %s", got, err, want)
	}
}

func TestASecretThatADefinitionMayChangeIsNotCopiedVerbatim(t *testing.T) {
	for _, c := range []struct {
		library, program string
		want             bool
	}{
		{`def order: .id;`, `{order: order, key: "SECRET"}`, true},
		{`def encode: @base64;`, `"SECRET" | encode`, false},
		{`def encode(f): f | @base64;`, `encode("SECRET")`, false},
		{`def tostring: @base64;`, `"SECRET" | tostring`, false},
	} {
		if got := sourceIn(mustImport(t, Scope{}, c.library), c.program).CopiesVerbatim("SECRET"); got != c.want {
			t.Errorf("%s %s: got %t", c.library, c.program, got)
		}
	}
}

func writtenKeys(program devices.Expression) [][]string {
	_, lists := KeyOrder(program)
	return lists
}
