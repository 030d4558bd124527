package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

// DefaultTimeout is the [Policy.Timeout] of a processor that sets none.
const DefaultTimeout = 30 * time.Second

const maxNameLength = 64

// SetDefaults implements [Defaulter].
func (r *Retry) SetDefaults() { *r = Retry{Attempts: 3, Initial: time.Second, Max: time.Minute} }

// Validate implements [devices.Validator].
func (r *Retry) Validate() []devices.Problem {
	return slices.Concat(
		require(r.Attempts >= 1, "must be at least 1; it counts the first try too", "attempts"),
		require(r.Initial > 0, "must be longer than 0", "initial"),
		require(r.GiveUpAfter >= 0, "cannot be negative", "give_up_after"),
		require(r.Max >= r.Initial, fmt.Sprintf("is %s, but must be at least initial, which is %s",
			units.FormatDuration(r.Max), units.FormatDuration(r.Initial)), "max"),
	)
}

// Validate implements [devices.Validator].
func (p Policy) Validate() []devices.Problem {
	return require(p.Timeout > 0, "must be longer than 0", "timeout")
}

// checkName allows letters, digits and the given punctuation, so that a name needs no escaping in a URL.
func checkName(name, punctuation string, key ...string) []devices.Problem {
	valid := name != "" && len(name) <= maxNameLength && hasOnly(name, punctuation)
	spaced := strings.Join(strings.Split(punctuation, ""), " ")
	return require(valid, fmt.Sprintf("a name is 1 to %d of these characters: A-Z a-z 0-9 %s", maxNameLength, spaced), key...)
}

// requireRange returns a problem at key unless value is from 1 to limit.
func requireRange(value, limit int, key ...string) []devices.Problem {
	return require(1 <= value && value <= limit, fmt.Sprintf("must be from 1 to %d", limit), key...)
}

// require returns a problem with the given text at key, unless ok is true.
func require(ok bool, text string, key ...string) []devices.Problem {
	if ok {
		return nil
	}
	return []devices.Problem{{Key: key, Text: text}}
}
