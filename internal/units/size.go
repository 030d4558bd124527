package units

import (
	"errors"
	"math/big"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

type sizeUnit struct {
	name string
	size devices.Size
}

// sizeUnits returns the units, largest first.
func sizeUnits() []sizeUnit {
	return []sizeUnit{{"TB", devices.TB}, {"GB", devices.GB}, {"MB", devices.MB}, {"KB", devices.KB}, {"B", 1}}
}

var errSize = errors.New("write a number and a unit (B, KB, MB, GB or TB), such as 512KB or 20MB")

// ParseSize reads a size such as 512KB, 1.5mb or 20MiB. Each unit is 1,024 of
// the one before, and a whole number alone counts bytes.
func ParseSize(text string) (devices.Size, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "-") {
		return 0, errNegative
	}
	number, rest := cutNumber(text)
	if number == nil {
		return 0, errSize
	}
	name := strings.ToUpper(strings.TrimSpace(rest))
	if name == "" {
		name = "B"
	}
	for _, unit := range sizeUnits() {
		isBytes := unit.size == 1
		matches := name == unit.name || (!isBytes && name == unit.name[:1]+"IB")
		if matches && (!isBytes || number.IsInt()) {
			size, err := floorToInt64(number.Mul(number, big.NewRat(int64(unit.size), 1)))
			return devices.Size(size), err
		}
	}
	return 0, errSize
}

// FormatSize writes size exactly, in the largest unit that divides it: 20MB,
// 1536KB, 0B. ParseSize can read the result unless size is negative.
func FormatSize(size devices.Size) string {
	for _, unit := range sizeUnits() {
		if size != 0 && size%unit.size == 0 {
			return strconv.FormatInt(int64(size/unit.size), 10) + unit.name
		}
	}
	return "0B"
}
