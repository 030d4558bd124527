package query

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
)

func mustTemplate(t *testing.T, source string) devices.Template {
	t.Helper()
	template, err := CompileTemplate(source, Limits{})
	if err != nil {
		t.Fatalf("compiling %s: %v", source, err)
	}
	return template
}

func TestRender(t *testing.T) {
	for source, want := range map[string]string{
		"":                                  "",
		"a } b }} {c}":                      "a } b }} {c}",
		"/{{.s}}/{{ .n }}{{ .o }}":          `/a b/1.10{"x":[true]}`,
		`{"n":{{ .n }}}`:                    `{"n":1.10}`,
		"{{ {a:{b:1}} | tojson }}":          `{"a":{"b":1}}`,
		"{{{a:1}}}":                         `{"a":1}`,
		`{{ "}}" }}{{ "{{" }}`:              "}}{{",
		`{{ "\"}}\\" }}`:                    `"}}\`,
		`{{ "a\("}}" + "\({b: 1}.b)")c" }}`: "a}}1c",
		`{{ .n # it's "{ }}!`:               "1.10!",
		`{{ .none // "" }}`:                 "",
		"{{ .braces }}":                     "{{ .s }}",
	} {
		m := message(`{"s":"a b","n":1.10,"o":{"x":[true]},"braces":"{{ .s }}"}`)
		if got, err := mustTemplate(t, source).Render(t.Context(), m, nil); got != want || err != nil {
			t.Errorf("%s: got %q, %v, want %q", source, got, err, want)
		}
	}
}

func TestEscapeSeesWhatCameBefore(t *testing.T) {
	var seen []string
	got, err := mustTemplate(t, "a/{{ $key }}?b={{ $id }}!").Render(t.Context(), message(""), func(before, value string) (string, error) {
		seen = append(seen, before)
		return "<" + value + ">", nil
	})
	if got != "a/<k>?b=<41>!" || err != nil || !slices.Equal(seen, []string{"a/", "a/<k>?b="}) {
		t.Errorf("got %q, %v after %q", got, err, seen)
	}
}

func TestRenderErrors(t *testing.T) {
	reject := func(_, _ string) (string, error) { return "", errors.New("refused") }
	for source, want := range map[string]string{
		"{{ .none }}": "{{ .none }}: it gave null or nothing",
		"{{ empty }}": "{{ empty }}: it gave null or nothing",
		"{{ .a.b }}":  "{{ .a.b }}: jq: expected an object",
		"{{ .a }}":    "{{ .a }}: refused",
	} {
		_, err := mustTemplate(t, source).Render(t.Context(), message(`{"a":1}`), reject)
		if !devices.IsPermanent(err) || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want a permanent %q", source, err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := mustTemplate(t, "{{ .a }}").Render(ctx, message("{}"), nil); !errors.Is(err, context.Canceled) || devices.IsPermanent(err) {
		t.Errorf("after its context ended: got %v", err)
	}
}

func TestTemplateCompileErrors(t *testing.T) {
	for source, want := range map[string]string{
		"a {{": "never closed", "{{ .a }": "never closed", `{{ "}} }}`: "never closed", "{{ {a: 1 }}": "never closed",
		"{{}}": "placeholder 1: the jq is empty", "{{ . }}{{ (1 }}": "placeholder 2: the jq ends too soon",
	} {
		if template, err := CompileTemplate(source, Limits{}); template != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", source, err, want)
		}
	}
}

func FuzzLiteralsSurroundThePlaceholders(f *testing.F) {
	for _, seed := range []string{"", "a", "{{.}}", "a{{ 1 }}b{{ {} }}}", `{{ "\(`, `{{ "\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		template, err := CompileTemplate(source, Limits{})
		if err != nil {
			if !strings.Contains(source, "{{") {
				t.Fatalf("plain text gave %v", err)
			}
			return
		}
		literals := template.Literals()
		first, _, hasPlaceholder := strings.Cut(source, "{{")
		if template.String() != source || literals[0] != first || hasPlaceholder != (len(literals) > 1) ||
			!strings.HasSuffix(source, literals[len(literals)-1]) {
			t.Fatalf("got literals %q", literals)
		}
	})
}
