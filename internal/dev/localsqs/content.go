package localsqs

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	maxMessageBytes = 1 << 20
	maxAttributes   = 10
)

// content is what a sender puts in a message. It never changes once checked,
// so replies may share it outside the lock.
type content struct {
	body, bodyMD5 string
	attributes    attributes
	traceHeader   string
	groupID       string
	dedupID       string
}

func (c *content) size() int {
	n := len(c.body)
	for name, a := range c.attributes {
		n += len(name) + len(a.DataType) + len(a.StringValue) + len(a.BinaryValue)
	}
	return n
}

// check applies the rules that are the same for every queue.
func (c *content) check() *apiError {
	switch {
	case c.body == "":
		return missing("MessageBody")
	case !isText(c.body):
		return apiErrorf("InvalidMessageContents", "The body has a character outside the allowed set.")
	case len(c.attributes) > maxAttributes:
		return invalidf("A message has at most %d attributes, and this one has %d.", maxAttributes, len(c.attributes))
	case !isOptionalID(c.groupID):
		return invalidf("MessageGroupId is 1 to 128 letters, digits and punctuation marks.")
	case !isOptionalID(c.dedupID):
		return invalidf("MessageDeduplicationId is 1 to 128 letters, digits and punctuation marks.")
	}
	for name, a := range c.attributes {
		if f := a.check(name); f != nil {
			return f
		}
	}
	return nil
}

type attribute struct {
	DataType    string
	StringValue string `json:",omitempty"`
	BinaryValue []byte `json:",omitempty"`
}

func (a attribute) check(name string) *apiError {
	lower := strings.ToLower(name)
	reserved := strings.HasPrefix(lower, "aws.") || strings.HasPrefix(lower, "amazon.")
	misplacedDot := strings.Contains("."+name+".", "..")
	if !isName(name, 256, "-_.") || misplacedDot || reserved {
		return invalidf("The attribute name %q is invalid or reserved.", name)
	}
	base, _, _ := strings.Cut(a.DataType, ".")
	isBinary := base == "Binary"
	hasBinary := len(a.BinaryValue) > 0
	hasString := a.StringValue != ""
	switch {
	case base != "String" && base != "Number" && !isBinary, len(a.DataType) > 256:
		return invalidf("The type of attribute %s must be String, Number or Binary, with an optional label.", name)
	case isBinary && (!hasBinary || hasString), !isBinary && (!hasString || hasBinary):
		return invalidf("Attribute %s must have one non-empty value, of type %s.", name, base)
	case !isText(a.StringValue):
		return invalidf("Attribute %s has a character outside the allowed set.", name)
	case base == "Number" && !isNumber(a.StringValue):
		return invalidf("Attribute %s is not a number of at most 38 digits.", name)
	}
	return nil
}

type attributes map[string]attribute

// digest returns the checksum by which clients verify attributes.
func (as attributes) digest() string {
	if len(as) == 0 {
		return ""
	}
	var encoded []byte
	put := func(s string) {
		encoded = binary.BigEndian.AppendUint32(encoded, uint32(len(s)))
		encoded = append(encoded, s...)
	}
	for _, name := range slices.Sorted(maps.Keys(as)) {
		a := as[name]
		transport := byte(1)
		value := a.StringValue
		if value == "" {
			transport = 2
			value = string(a.BinaryValue)
		}
		put(name)
		put(a.DataType)
		encoded = append(encoded, transport)
		put(value)
	}
	return md5Hex(encoded)
}

// matching returns the attributes asked for by name, by "prefix.*" or as "All".
func (as attributes) matching(patterns []string) attributes {
	if slices.Contains(patterns, "All") || slices.Contains(patterns, ".*") || slices.Contains(patterns, "*") {
		return as
	}
	picked := maps.Clone(as)
	maps.DeleteFunc(picked, func(name string, _ attribute) bool {
		return !slices.ContainsFunc(patterns, func(pattern string) bool {
			prefix, wild := strings.CutSuffix(pattern, ".*")
			return name == pattern || wild && strings.HasPrefix(name, prefix)
		})
	})
	return picked
}

func md5Hex(b []byte) string {
	sum := md5.Sum(b)
	return hex.EncodeToString(sum[:])
}

// isText reports whether s, which JSON decoding has made valid UTF-8, has only
// the characters of XML 1.0.
func isText(s string) bool {
	for _, r := range s {
		isControl := r < ' ' && r != '\t' && r != '\n' && r != '\r'
		if isControl || r == 0xFFFE || r == 0xFFFF {
			return false
		}
	}
	return true
}

// isName reports whether s is 1 to limit ASCII letters, digits and marks.
func isName(s string, limit int, marks string) bool {
	return s != "" && len(s) <= limit && !strings.ContainsFunc(s, func(r rune) bool {
		isLetter := ('a' <= r && r <= 'z') || ('A' <= r && r <= 'Z')
		isDigit := '0' <= r && r <= '9'
		return !isLetter && !isDigit && !strings.ContainsRune(marks, r)
	})
}

func isOptionalID(s string) bool {
	return len(s) <= 128 && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' })
}

func isNumber(s string) bool {
	if _, err := strconv.ParseFloat(s, 64); err != nil || strings.Trim(s, "0123456789+-.eE") != "" {
		return false
	}
	mantissa, _, _ := strings.Cut(strings.ToLower(s), "e")
	digits := strings.Replace(mantissa, ".", "", 1)
	return len(strings.Trim(digits, "+-0")) <= 38
}
