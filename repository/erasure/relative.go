package erasure

import (
	"cmp"
	"context"
)

// A relative is the parent or a successor of a listed message.
type relative struct {
	address
	isParent bool
	// value is its own folded value in the field, or empty.
	value string
	// isEdited says that the later of the two messages is an edited copy, and isFix that this copy replaced the earlier one.
	isEdited, isFix bool
	// of is the listed message, without its address.
	of item
}

func (k *relative) targets() []any {
	return []any{&k.Queue, &k.ID, &k.value, &k.isEdited, &k.isFix, &k.of.whole, &k.of.value}
}

// judge decides what becomes of a relative. isListed is false if it has nothing to do with the person.
func (r *run) judge(ctx context.Context, k relative) (judged item, isListed bool, err error) {
	judged = item{address: k.address, value: cmp.Or(k.value, k.of.value)}
	switch {
	// A fix and its original are one message, even if the fix corrects the value.
	case k.value == r.folded, k.isFix && k.of.whole, k.value == k.of.value && !k.isEdited:
		judged.whole = true
		return judged, true, nil
	case k.value != "":
		judged.spared = true
		return judged, true, nil
	case k.isEdited && !k.isFix:
		// The original may have served as a template for someone else's message.
		mentions, err := r.bodyMentions(ctx, k.address, r.matcher)
		judged.spared = !mentions
		judged.whole = mentions && k.of.whole && !k.isParent
		return judged, true, err
	case k.isParent:
		return judged, true, nil
	case k.of.whole:
		judged.whole = true
		return judged, true, nil
	}
	// It is an ancestor's other copy.
	isListed, err = r.bodyMentions(ctx, k.address, r.contentMatcher())
	return judged, isListed, err
}
