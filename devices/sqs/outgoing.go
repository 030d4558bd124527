package sqs

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// SQS's limits on one message.
const (
	maxMessageBytes = 1 << 20
	maxAttributes   = 10
	maxNumberDigits = 38
	maxIDLength     = 128
	maxDelay        = 15 * time.Minute
)

var (
	attributeNamePattern = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	numberPattern        = regexp.MustCompile(`^[+-]?(\d*)\.?(\d*)(?:[eE][+-]?\d+)?$`)
)

// outgoing is a message to send. An empty id and a nil delay are left out.
type outgoing struct {
	body             string
	attributes       map[string]types.MessageAttributeValue
	groupID, dedupID string
	delay            *time.Duration
	// traceHeader is a system attribute, which counts toward no limit.
	traceHeader string
}

// size is what SQS counts toward its limits.
func (o outgoing) size() int {
	size := len(o.body)
	for name, a := range o.attributes {
		size += len(name) + len(aws.ToString(a.DataType)) + len(aws.ToString(a.StringValue)) + len(a.BinaryValue)
	}
	return size
}

// check returns the reason why SQS would refuse the message, or nil. This
// cannot be left to SQS: the SDK would replace invalid UTF-8, enqueue the
// damaged copy, and only then report an error.
func (o outgoing) check() error {
	if o.body == "" {
		return errors.New("the body is empty, which SQS refuses; filter such messages out, or give them a body")
	}
	for _, name := range slices.Sorted(maps.Keys(o.attributes)) {
		if err := checkAttribute(o.attributes[name]); err != nil {
			return fmt.Errorf("attribute %s %w", name, err)
		}
	}
	if size := o.size(); size > maxMessageBytes {
		return fmt.Errorf("the message is %d bytes with its attributes, and SQS takes %d; make it smaller, or set s3_bucket", size, maxMessageBytes)
	}
	if err := checkText(o.body); err != nil {
		return fmt.Errorf("the body %w", err)
	}
	return nil
}

func checkAttribute(a types.MessageAttributeValue) error {
	text := aws.ToString(a.StringValue)
	switch {
	case text == "" && len(a.BinaryValue) == 0:
		return errors.New("is empty, which SQS refuses; give null to leave it out")
	case strings.HasPrefix(aws.ToString(a.DataType), "Number") && !isValidNumber(text):
		return fmt.Errorf("is not a number that SQS accepts (%d digits, 1e-128 to 1e126); send it as a string", maxNumberDigits)
	}
	return checkText(text)
}

func isValidNumber(s string) bool {
	match := numberPattern.FindStringSubmatch(s)
	n, err := strconv.ParseFloat(s, 64)
	if match == nil || err != nil {
		return false
	}
	digits := len(strings.Trim(match[1]+match[2], "0"))
	if digits == 0 {
		return true // the number is zero
	}
	magnitude := math.Abs(n)
	return digits <= maxNumberDigits && 1e-128 <= magnitude && magnitude <= 1e126
}

// checkText checks s against SQS's character set, which is that of XML 1.0.
func checkText(s string) error {
	for i, r := range s {
		switch {
		case r == utf8.RuneError && !strings.HasPrefix(s[i:], string(utf8.RuneError)):
			return fmt.Errorf("is not valid UTF-8 at byte %d, and SQS carries only text; encode it as base64 first", i)
		case r < ' ' && r != '\t' && r != '\n' && r != '\r', r == 0xFFFE, r == 0xFFFF:
			return fmt.Errorf("has the character %U at byte %d, which SQS refuses; encode it as base64 first", r, i)
		}
	}
	return nil
}

func checkAttributeName(name string) error {
	if lower := strings.ToLower(name); strings.HasPrefix(lower, "aws.") || strings.HasPrefix(lower, "amazon.") {
		return errors.New("names that begin with AWS. or Amazon. are reserved; choose another")
	}
	if len(name) > 256 || !attributeNamePattern.MatchString(name) {
		return errors.New("an attribute's name is 1 to 256 letters, digits, hyphens and underscores, with single dots between them")
	}
	return nil
}

// isValidID reports whether SQS accepts s as a group or dedup id.
func isValidID(s string) bool {
	return len(s) <= maxIDLength && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' })
}

// toID returns s if SQS accepts it as an id, and otherwise its SHA-256. SQS
// only compares ids, so the hash works equally well.
func toID(s string) string {
	if isValidID(s) {
		return s
	}
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:])
}
