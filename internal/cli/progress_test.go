package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgressIsABarOnATerminalAndLinesElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen, log strings.Builder
		for _, p := range []*progress{newProgress(&log), {out: &screen, terminal: true}} {
			p.show(1, 4, "a")
			p.show(2, 4, "b")
			time.Sleep(lineEvery)
			p.show(5, 4, "c")
			p.end()
		}
		want := "\r[######                  ]  25% a\r[########################] 100% c\r" + strings.Repeat(" ", 33) + "\r"
		if screen.String() != want || log.String() != "100% c\n" {
			t.Errorf("the terminal has %q, and the log %q", &screen, &log)
		}
	})
}
