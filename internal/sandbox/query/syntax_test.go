package query

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

// hasView reports whether m has a view. If it has none, hasView adds an empty one.
func hasView(m *devices.Message, key any) bool {
	had := true
	_, _ = m.View(key, func([]byte) (any, error) { had = false; return nil, nil })
	return had
}

func TestOnlyWhatIsReadIsBuilt(t *testing.T) {
	for source, want := range map[string][2]bool{ // the parsed body, $body
		"$key": {}, "$meta.text": {}, `"constant"`: {}, `$meta.text == "12" and $attempt > 1`: {},
		"$key | ascii_upcase": {}, `{$id, at: now, s: "\($key)"}`: {}, `xpath("/a") | length`: {},
		"$body | length": {false, true},
		".":              {true}, "length": {true}, "$key | .": {}, "$meta[.]": {true},
	} {
		m := message("<a/>")
		if _, _, err := mustCompile(t, source, Limits{}).Eval(t.Context(), m); err != nil {
			t.Fatal(err)
		}
		if got := [2]bool{hasView(m, jsonView{depth: 1000}), hasView(m, bytesView{})}; got != want {
			t.Errorf("%s: built %v, want %v", source, got, want)
		}
	}
}

func TestABodyIsParsedOnceForEachVersion(t *testing.T) {
	e, m := mustCompile(t, ".a.b", Limits{}), message(`{"a":{"b":1}}`)
	if allocations := testing.AllocsPerRun(10, func() { _, _, _ = e.Eval(t.Context(), m) }); allocations != 0 {
		t.Errorf("a plain path on a parsed body allocated %v times", allocations)
	}
	m.SetBody([]byte(`{"a":{"b":2}}`))
	if got := outcome(t.Context(), e, m); got != "2" {
		t.Errorf("got %s from the new body", got)
	}
}

func drawProgram(t *rapid.T, depth int) string {
	forms := []string{
		".", ".a", ".a.b", `.["s"]`, ".s.x", ".a?", "$key", "$key.a", "$meta.json.a", "$meta.text.a", "$meta",
		"1", `"a"`, "null", "true", "empty", "length", "{a}", `{"a"}`, "{$key}", "@json", "..",
	}
	if depth > 0 {
		forms = append(forms[:len(forms):len(forms)], strings.Split(strings.Repeat(
			`X | X;X, X;X // X;X == X;X and X;X + X;[X];{k: X};{(X): 1};{"\(X)": 1};-X;X[X];X[X:X];X."\(X)";"\(X)";@json "\(X)";`+
				`if X then X end;if X then X elif X then X else X end;try X catch X;X as $v | X;X as {(X): $v} | $v;X |= X;`, 2)+"X?", ";")...)
	}
	program := rapid.SampledFrom(forms).Draw(t, "form")
	for strings.Contains(program, "X") {
		program = strings.Replace(program, "X", "("+drawProgram(t, depth-1)+")", 1)
	}
	return program
}

func TestShortcutsChangeNoResult(t *testing.T) {
	proptest.Check(t, func(rt *rapid.T) {
		for range 20 {
			source := drawProgram(rt, rapid.IntRange(0, 2).Draw(rt, "depth"))
			quick := mustCompile(t, source, Limits{})
			full := *quick
			full.path, full.reads = nil, &selection{whole: true}
			m := message(`{"a":{"b":1},"s":"text"}`)
			if got, want := outcome(t.Context(), quick, m), outcome(t.Context(), &full, m); got != want {
				rt.Fatalf("%s: got %s, want %s", source, got, want)
			}
		}
	})
}
