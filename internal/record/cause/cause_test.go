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

func TestNamesAreMaskedAndCausesStayApart(t *testing.T) {
	for want, reasons := range map[string][]string{
		"Customer # not found": {
			"Customer Ann Smith not found", "Customer Bo not found", "Customer MÜLLER not found", "Customer Smith, Ann not found",
			"Customer Dr. J. van der Berg not found", "Customer O'Brien-Lee not found", "Customer bob not found", "Customer 山田 not found",
			"Customer C-17 not found", "Customer Ann@example.com not found", "Customer Smith & Sons Ltd not found",
		},
		"Customer # is blocked":                          {"Customer Ann Smith is blocked"},
		"Customer # Not Found":                           {"Customer Bo Not Found"},
		"no patient '#' here":                            {"no patient 'ann o'neil' here", "no patient 'Bo' here"},
		`{"error":"user \"#\" is locked"}`:               {`{"error":"user \"bo\" is locked"}`},
		"unknown user: #":                                {"unknown user: ann", "unknown user: Bo Li"},
		"no address for #. Retry":                        {"no address for Ann Smith. Retry"},
		"127.0.0.1:8080 answered 404 Not Found: order #": {"127.0.0.1:8080 answered 404 Not Found: order 7"},
	} {
		for _, reason := range reasons {
			if got := cause.Of(reason); got != want {
				t.Errorf("the cause of %q is %q, want %q", reason, got, want)
			}
		}
	}
	for _, reason := range []string{
		"Customer Address not found", "customer email not found", "Customer not found", "customer is not found", "Missing Country", "Bad VAT",
		"Product Code Invalid", "no value for Country", `customer "email" is required`, "404", "error 503: busy",
		"erp2.example.com answered 409 Conflict", "[::1]:80 answered 404", "Client.Timeout exceeded",
	} {
		if got := cause.Of(reason); got != reason {
			t.Errorf("the cause of %q is %q", reason, got)
		}
	}
}
