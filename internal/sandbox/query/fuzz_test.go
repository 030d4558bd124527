package query

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

func FuzzAQuotedStringRendersAsItself(f *testing.F) {
	for _, seed := range []string{"", "}}", "{{ . }}", `\(1)`, `"#`, "a\\", "\n# }}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		quoted, _ := json.Marshal(text)
		template, err := CompileTemplate("<{{"+string(quoted)+"}}|{{ {a: {b: "+string(quoted)+"}}.a.b }}}", Limits{})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := template.Render(t.Context(), message(""), nil); err != nil || got != "<"+text+"|"+text+"}" {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func FuzzABodyReadsTheSameInUTF16(f *testing.F) {
	for _, seed := range []string{"", "plain", `{"a":["é",1.10]}`, `[[[[1]]]]`, `["[[[["]`, "<a><b>é</b></a>", "<a><a><a><a/></a></a></a>"} {
		f.Add(seed)
	}
	both := mustCompile(f, `[., try xpath("/") catch "not XML"]`, Limits{Depth: 3})
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\uFEFF\uFFFD") || strings.Contains(text, "encoding") {
			return
		}
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		if got, want := outcome(t.Context(), both, message(wide)), outcome(t.Context(), both, message(text)); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
