package file

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
)

// batchOf makes a message for each word. A word is a key, a colon and a file's
// name. The message's body is its index.
func batchOf(words string) (messages []*devices.Message) {
	for i, word := range strings.Fields(words) {
		m := devices.NewMessage(fmt.Append(nil, i))
		key, name, named := strings.Cut(word, ":")
		m.Key = key
		if named {
			m.SetMeta("file", devices.Text(name))
		}
		messages = append(messages, m)
	}
	return messages
}

func TestAppendsShareAWriteUnlessAKeyWouldBeOvertaken(t *testing.T) {
	w := open(t, "{{ $meta.file }}", true).(*writer)
	for words, want := range map[string]string{
		":a :b :a :b":         "[{a [0 2]} {b [1 3]}]",
		"x:a y:b x:a y:b x:b": "[{a [0 2]} {b [1 3 4]}]",
		"x:a x:b x:a y:a y:c": "[{a [0]} {b [1]} {a [2 3]} {c [4]}]",
	} {
		messages := batchOf(words)
		var writes []string
		for _, g := range w.plan(t.Context(), messages, make([]devices.Result, len(messages))) {
			writes = append(writes, fmt.Sprintf("{%s %v}", g.target.path, g.members))
		}
		if got := fmt.Sprint(writes); got != want {
			t.Errorf("%s: got %s, want %s", words, got, want)
		}
	}
}

func TestAFailureStopsOnlyItsKey(t *testing.T) {
	for _, c := range []struct {
		words    string
		appends  bool
		outcomes string
		a        string
	}{
		{"x:a x:folder x:a y:a", true, "pass fail cancel pass", "0\n3\n"},
		{"y:a x:folder x:a y:a x:b", true, "pass fail cancel pass cancel", "0\n3\n"},
		{"x:a x x:a y:a", true, "pass fail cancel pass", "0\n3\n"},
		{":folder :a :folder :a", true, "fail pass fail pass", "1\n3\n"},
		{"x:a y:a x:folder x:a", false, "pass pass fail cancel", "1"},
	} {
		dir := t.TempDir()
		must(t, os.Mkdir(dir+"/folder", 0o700))
		var outcomes []string
		for _, result := range open(t, dir+"/{{ $meta.file }}", c.appends).(devices.KeyKeeper).ProcessBatch(t.Context(), batchOf(c.words)) {
			outcomes = append(outcomes, string(result.Outcome))
		}
		if got := strings.Join(outcomes, " "); got != c.outcomes || read(t, dir+"/a") != c.a || len(files(t, dir)) != 1 {
			t.Errorf("%s: got %s, the files %q, and %q in a", c.words, got, files(t, dir), read(t, dir+"/a"))
		}
	}
}
