package cause_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/record/cause"
)

func TestOf(t *testing.T) {
	for reason, want := range map[string]string{
		`422 Unprocessable Entity: {"error":"order 1009 is over the limit"}`: `422 Unprocessable Entity: {"error":"order # is over the limit"}`,
		"the partner answered 599 for C-13":                                  "the partner answered 599 for #",
		"set MSH-18 in the HL7 of ORD-18":                                    "set MSH-18 in the HL7 of #",
		"order 404 not found":                                                "order # not found",
		"no key 0b9f6c1e-aaaa-4bbb-8ccc-dddddddddddd (SQLSTATE 23P01)":       "no key # (SQLSTATE 23P01)",
		"dial tcp 127.0.0.1:5432 at 2026-01-02T03:04:05.678+01:00 failed":    "dial tcp # at # failed",
		"rows 1, 2, 30 cost -1,200.50":                                       "rows # cost #",
		"nobody is ann.b+x@example.com.":                                     "nobody is #.",
		".items.0.price is no UTF-8":                                         ".items.#.price is no UTF-8",
		"  größe\r\n\t7kg\x00\xff ":                                          "größe #",
		" ":                                                                  "no reason given",
		strings.Repeat("word ", 5000):                                        strings.Repeat("word ", 48) + "word",
	} {
		if got := cause.Of(reason); got != want {
			t.Errorf("the cause of %.80q is %q, want %q", reason, got, want)
		}
	}
}
