package main

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
)

// Each body begins with its number, at a fixed offset, so that the checker need not parse it.
const (
	bodyStart    = `{"order_id":"`
	numberLength = 9
)

// A corpus is varied JSON orders of about one size. It is the same in every run.
type corpus struct{ patterns [][]byte }

func newCorpus(size int) *corpus {
	random := rand.New(rand.NewPCG(1, 2))
	c := new(corpus)
	statuses := []string{"paid", "paid", "paid", "open"}
	for range min(2000, max(1, 20_000_000/size)) {
		body := fmt.Appendf(nil, `%s%0*d","customer":"c-%d","status":%q,"items":[`,
			bodyStart, numberLength, 0, random.IntN(50_000), statuses[random.IntN(4)])
		for length := size - 130 + random.IntN(200); len(body) < length; {
			body = fmt.Appendf(body, `{"sku":"%016x","quantity":%d,"price_cents":%d},`, random.Uint64(), 1+random.IntN(99), random.IntN(100_000))
		}
		c.patterns = append(c.patterns, append(bytes.TrimSuffix(body, []byte(",")), "]}"...))
	}
	return c
}

// body returns the body of the nth message.
func (c *corpus) body(n int) []byte {
	body := slices.Clone(c.patterns[n%len(c.patterns)])
	digits := strconv.Itoa(n)
	copy(body[len(bodyStart)+numberLength-len(digits):], digits)
	return body
}

func (c *corpus) isPaid(n int) bool {
	return bytes.Contains(c.patterns[n%len(c.patterns)], []byte(`"paid"`))
}

// messageNumber returns the n of a body, or -1 if it has none.
func messageNumber[T string | []byte](body T) int {
	if len(body) < len(bodyStart)+numberLength {
		return -1
	}
	n, err := strconv.Atoi(string(body[len(bodyStart):][:numberLength]))
	if err != nil {
		return -1
	}
	return n
}

// sourceID is as long and as random as an SQS id, which is the worst case for an index.
func sourceID() string {
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], rand.Uint64())
	binary.BigEndian.PutUint64(raw[8:], rand.Uint64())
	digits := hex.EncodeToString(raw[:])
	return digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:]
}
