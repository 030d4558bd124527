package schedule

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A field is one of the five fields of a cron expression. It is checked before the library parses
// it, because the library accepts some mistakes, and its errors name neither the field nor a fix.
type field struct {
	name      string
	low, high int
	// names are alternatives for the values, starting at low.
	names []string
}

const dayOfWeek = "day of week"

func fields() []field {
	return []field{
		{"minute", 0, 59, nil},
		{"hour", 0, 23, nil},
		{"day of month", 1, 31, nil},
		{"month", 1, 12, strings.Fields("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")},
		{dayOfWeek, 0, 6, strings.Fields("SUN MON TUE WED THU FRI SAT")},
	}
}

func (f field) check(list string) error {
	for item := range strings.SplitSeq(list, ",") {
		if advice := f.advise(item); advice != "" {
			return fmt.Errorf("the %s is not valid; %s", f.name, advice)
		}
	}
	return nil
}

// advise returns what to write instead of one item of a list, or "" if the item is valid.
func (f field) advise(item string) string {
	span, step, stepped := strings.Cut(item, "/")
	if stepped {
		maxStep := f.high - f.low + 1
		n, ok := number(step)
		if !ok || n < 1 || n > maxStep {
			return fmt.Sprintf("write a step from 1 to %d after the /", maxStep)
		}
	}
	if span == "*" || span == "?" {
		return ""
	}
	from, to, isRange := strings.Cut(span, "-")
	if !isRange {
		to = from
	}
	first, firstOK := f.value(from)
	last, lastOK := f.value(to)
	switch {
	case f.name == dayOfWeek && firstOK && to == "7" && first > 0 && !stepped:
		return fmt.Sprintf("Sunday is 0 or SUN, so write %s,0", rangeOf(first, f.high))
	case f.name == dayOfWeek && (from == "7" || to == "7"):
		return "write 0 or SUN for Sunday"
	case !firstOK || !lastOK:
		return f.choices()
	case first > last:
		return fmt.Sprintf("a range cannot wrap around, so write %s,%s", rangeOf(first, f.high), rangeOf(f.low, last))
	}
	return ""
}

func (f field) value(text string) (int, bool) {
	if i := slices.Index(f.names, strings.ToUpper(text)); i >= 0 {
		return f.low + i, true
	}
	n, ok := number(text)
	return n, ok && f.low <= n && n <= f.high
}

func rangeOf(first, last int) string {
	if first == last {
		return strconv.Itoa(first)
	}
	return fmt.Sprintf("%d-%d", first, last)
}

func (f field) choices() string {
	values := fmt.Sprintf("%d to %d", f.low, f.high)
	if f.names != nil {
		values += fmt.Sprintf(" or %s to %s", f.names[0], f.names[len(f.names)-1])
	}
	return "write *, or " + values + ", alone or as in 1-5, 1,3 or */2"
}

func number(text string) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 16)
	return int(n), err == nil
}
