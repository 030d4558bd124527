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

// checkName keeps a name fit to stand in a URL as it is.
func checkName(name, punctuation string, key ...string) []devices.Problem {
	valid := name != "" && len(name) <= maxNameLength && madeOf(name, punctuation)
	return require(valid, fmt.Sprintf("a name is 1 to %d of these characters: A-Z a-z 0-9 %s",
		maxNameLength, strings.Join(strings.Split(punctuation, ""), " ")), key...)
}

func require(holds bool, text string, key ...string) []devices.Problem {
	if holds {
		return nil
	}
	return []devices.Problem{{Key: key, Text: text}}
}
