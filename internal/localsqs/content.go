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

// check applies the rules that hold on every queue.
func (c *content) check() *fault {
	switch {
	case c.body == "":
		return missing("MessageBody")
	case !isText(c.body):
		return faultf("InvalidMessageContents", "The body has a character outside the allowed set.")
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

func (a attribute) check(name string) *fault {
	lower := strings.ToLower(name)
	if !isName(name, 256, "-_.") || strings.Contains("."+name+".", "..") ||
		strings.HasPrefix(lower, "aws.") || strings.HasPrefix(lower, "amazon.") {
		return invalidf("The attribute name %q is invalid or reserved.", name)
	}
	base, _, _ := strings.Cut(a.DataType, ".")
	switch {
	case base != "String" && base != "Number" && base != "Binary", len(a.DataType) > 256:
		return invalidf("The type of attribute %s must be String, Number or Binary, with an optional label.", name)
	case (base == "Binary") != (len(a.BinaryValue) > 0), (base == "Binary") != (a.StringValue == ""):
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
		transport, value := byte(1), a.StringValue
		if value == "" {
			transport, value = 2, string(a.BinaryValue)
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
		if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF {
			return false
		}
	}
	return true
}

// isName reports whether s is 1 to limit ASCII letters, digits and marks.
func isName(s string, limit int, marks string) bool {
	return s != "" && len(s) <= limit && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(marks, r)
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
	return len(strings.Trim(strings.Replace(mantissa, ".", "", 1), "+-0")) <= 38
}
