// Package proptest runs property tests from a fixed seed, so that a failure
// can be reproduced. RAPID_SEED or -rapid.seed chooses another.
package proptest

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Check is [rapid.Check] with a seed. It sets a flag, so a test calls it before t.Parallel.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}
