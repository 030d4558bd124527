package numfmt

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	secondsPerDay = 24 * 60 * 60
	// maxSerial is above the last day of the year 9999.
	maxSerial = 3_000_000
	// leapDay1900 is the serial number of 29 February 1900. Excel counts that day, which did not exist.
	leapDay1900 = 60
)

func epoch(is1904 bool) time.Time {
	if is1904 {
		return time.Date(1904, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
}

// Date formats a date or a time that a cell holds in ISO 8601. Without a date format, it returns the text unchanged.
func (f Format) Date(text string, is1904 bool) string {
	s := f.choose(1)
	if s == nil || !s.isDate {
		return text
	}
	for _, layout := range []string{"2006-01-02T15:04:05", time.RFC3339, "2006-01-02T15:04", time.DateOnly, time.TimeOnly, "15:04:05Z07:00"} {
		t, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		if _, offset := t.Zone(); offset != 0 || t.Year() == 0 && s.hasUnit("ymd") {
			// The format has no place for the offset, or the text has no date for the format.
			return text
		}
		t = t.Round(s.precision())
		start := epoch(is1904)
		if t.Year() == 0 {
			start = time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)
		}
		return s.date(moment{t, t.Day(), t.Unix() - start.Unix()})
	}
	// This is another form of ISO 8601, such as a duration.
	return text
}

// A moment is a value to show as a date, a time or a duration.
type moment struct {
	time.Time
	// day is the day of the month. It can be one that only Excel has.
	day int
	// seconds counts from the epoch.
	seconds int64
}

// precision returns the smallest time that the section can show. Excel rounds to that, and cuts larger units.
func (s *section) precision() time.Duration {
	precision := time.Second
	if i := indexOf(s.tokens, subsecond); i >= 0 {
		for range min(len(s.tokens[i].text)-1, 3) {
			precision /= 10
		}
	}
	return precision
}

// serialDate formats a number of days. Only a time or a duration can be negative.
func (s *section) serialDate(serial float64, is1904 bool) (string, error) {
	if math.Abs(serial) > maxSerial || serial < 0 && s.hasUnit("ymd") {
		return "", notADate(serial)
	}
	step := s.precision().Milliseconds()
	milliseconds := int64(math.Round(math.Abs(serial) * secondsPerDay * 1000))
	milliseconds = (milliseconds + step/2) / step * step
	t := time.UnixMilli(epoch(is1904).UnixMilli() + milliseconds).UTC()
	m := moment{t, t.Day(), milliseconds / 1000}
	switch days := m.seconds / secondsPerDay; {
	case t.Year() > 9999:
		return "", notADate(serial)
	case is1904 || days > leapDay1900:
	case days == leapDay1900:
		m.day = 29
	case days == 0:
		m.Time = t.AddDate(0, 0, 2)
		m.day = 0
	default:
		m.Time = t.AddDate(0, 0, 1)
		m.day = m.Day()
	}
	text := s.date(m)
	if serial < 0 && milliseconds > 0 && !strings.HasPrefix(text, "-") {
		return "-" + text, nil
	}
	return text, nil
}

func notADate(serial float64) error {
	return fmt.Errorf("the cell has a date format, but %s is outside the range of dates; correct the value or the format",
		strconv.FormatFloat(serial, 'g', -1, 64))
}

func (s *section) date(m moment) string {
	hasMeridiem := s.has(meridiem)
	var text strings.Builder
	for _, t := range s.tokens {
		switch t.kind {
		case datePart:
			text.WriteString(m.part(t, hasMeridiem))
		case minutes:
			text.WriteString(pad(m.Minute(), len(t.text)))
		case elapsed:
			text.WriteString(m.elapsed(t))
		case subsecond:
			digits := pad(m.Nanosecond(), 9)
			text.WriteString(t.text[:1] + digits[:min(len(t.text)-1, len(digits))])
		case meridiem:
			text.WriteString(m.meridiem(t))
		default:
			text.WriteString(t.text)
		}
	}
	return strings.TrimSpace(text.String())
}

func (m moment) part(t token, hasMeridiem bool) string {
	letter, width := t.letter(), len(t.text)
	switch {
	case letter == 'y' && width <= 2:
		return pad(m.Year()%100, 2)
	case letter == 'y':
		return pad(m.Year(), 4)
	case letter == 'm' && width <= 2:
		return pad(int(m.Month()), width)
	case letter == 'm' && width == 5:
		return m.Month().String()[:1]
	case letter == 'm':
		return name(m.Month().String(), width)
	case letter == 'd' && width <= 2:
		return pad(m.day, width)
	case letter == 'd':
		return name(m.Weekday().String(), width)
	case letter == 'h' && hasMeridiem:
		return pad((m.Hour()+11)%12+1, min(width, 2))
	case letter == 'h':
		return pad(m.Hour(), min(width, 2))
	}
	return pad(m.Second(), min(width, 2))
}

func (m moment) elapsed(t token) string {
	count := m.seconds
	switch t.letter() {
	case 'h':
		count /= 60 * 60
	case 'm':
		count /= 60
	}
	return fmt.Sprintf("%0*d", len(t.text), count)
}

func (m moment) meridiem(t token) string {
	morning, afternoon, _ := strings.Cut(t.text, "/")
	if len(morning) == 2 {
		morning, afternoon = "AM", "PM"
	}
	if m.Hour() < 12 {
		return morning
	}
	return afternoon
}

// name returns the name of a month or a weekday. Three letters in the code ask for the short form.
func name(full string, width int) string {
	if width == 3 {
		return full[:3]
	}
	return full
}

func pad(number, width int) string {
	text := strconv.Itoa(number)
	return strings.Repeat("0", max(width-len(text), 0)) + text
}
