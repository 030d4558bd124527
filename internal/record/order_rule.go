package record

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
)

// An OrderRule identifies the order_by and the concurrency that a message was stored under.
type OrderRule int32

// Strict reports whether the rule runs all keys in one order.
func (r OrderRule) Strict() bool { return r > ForeignRule && r&1 == 1 }

// Inherited returns the rule to use instead of r, for a message that keeps its key from an earlier queue.
// was is the rule that the message had in that queue, and now is that queue's current rule.
func (r OrderRule) Inherited(was, now OrderRule) OrderRule {
	// The bits above the lowest identify order_by.
	if was>>1 != now>>1 {
		r = RuleOf(fmt.Sprint(r>>1, " after ", was>>1), r.Strict())
	}
	if was.Strict() {
		r |= 1
	}
	return r
}

// The special rules, which [RuleOf] never returns.
const (
	// FirstRule marks a message that was stored before rules existed. The queue's control says which rule applies to it.
	FirstRule OrderRule = 0
	// Unlabelled marks a message that has no key and fields yet, because it
	// stopped before its queue or an expression failed on it.
	Unlabelled OrderRule = 1
	// ForeignRule marks a message whose key cannot be compared with those that the queue computes.
	ForeignRule OrderRule = 2
)

// RuleOf returns the rule of a queue. orderBy is its expression, and strict says that it runs all keys in one order.
func RuleOf(orderBy string, strict bool) OrderRule {
	digest := sha256.Sum256([]byte(strings.Join(strings.Fields(orderBy), " ")))
	// Bit 31, the sign, is 0. Bit 30 is 1, so that the rule differs from the special ones. Bit 0 means strict.
	rule := OrderRule(binary.BigEndian.Uint32(digest[:])>>3<<1 | 1<<30)
	if strict {
		rule |= 1
	}
	return rule
}
