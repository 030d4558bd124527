package pasted_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/pasted"
)

func TestPatternIgnoresSpacingAndNothingElse(t *testing.T) {
	for _, c := range []struct {
		pasted, text string
		found        bool
	}{
		{`{   "a": [     1,     2   ] }`, `{"a":[1,2]}`, true},
		{`"a": 1, "b"`, "{\"a\":\t1,\r\n\"b\":2}", true},
		{"<a>   <b>1</b> </a>", "<a><b>1</b></a>", true},
		{"|P|2.5 PID|1", "MSH|P|2.5\rPID|1", true},
		{"Ann\u00a0Smith\u200e", "Ann  Smith", true},
		{" id=12 ", "id=12&x", true},
		{"id=12 ", "id=123", false},
		{" 23", "123", false},
		{"Ann Smith", "AnnSmith", false},
		{"a.c (", "abc (", false},
		{"ann smith", "Ann Smith", false},
	} {
		if found := pasted.Pattern(c.pasted, false).MatchString(c.text); found != c.found {
			t.Errorf("%q in %q: %t", c.pasted, c.text, found)
		}
	}
	for _, exact := range []string{"", " \u00a0", "a \xff", strings.Repeat("a ", 5000)} {
		if pasted.Pattern(exact, false) != nil {
			t.Errorf("%.20q has a pattern", exact)
		}
	}
}
