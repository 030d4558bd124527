// Package units parses and formats durations and sizes as they are written in channel
// files and flags. The errors for those say what to write, and do not quote the input,
// which may be a secret.
package units

import (
	"errors"
	"math/big"
	"strings"
)

var (
	errNegative = errors.New("it cannot be negative")
	errTooLarge = errors.New("it is too large")
)

// cutNumber splits a leading decimal number, such as 12 or 1.5, off text. The
// number is nil if there is none.
func cutNumber(text string) (number *big.Rat, rest string) {
	rest = strings.TrimLeft(text, "0123456789.")
	number, ok := new(big.Rat).SetString(text[:len(text)-len(rest)])
	if !ok {
		return nil, text
	}
	return number, rest
}

// floorToInt64 rounds n down.
func floorToInt64(n *big.Rat) (int64, error) {
	rounded := new(big.Int).Quo(n.Num(), n.Denom())
	if !rounded.IsInt64() {
		return 0, errTooLarge
	}
	return rounded.Int64(), nil
}
