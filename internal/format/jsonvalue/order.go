package jsonvalue

import (
	"cmp"
	"slices"
)

// An Order says in which order to write the members of an object, or of the objects in an array. It is not changed once made.
type Order struct {
	// Names may have [OtherNames]. Without it, the members that are not listed come last.
	Names []string
	// Members has the orders within the members, where they are known.
	Members map[string]*Order
}

// AtAnyDepth returns an order that also applies within all members.
func AtAnyDepth(names []string) *Order {
	order := &Order{Names: names}
	order.Members = map[string]*Order{OtherNames: order}
	return order
}

// OtherNames stands for the members that an [Order] does not list.
const OtherNames = "\x00"

// Reorder sorts the members of each object in an ordered value. Where the order, which may be nil, says
// nothing about them, they follow the shortest of the lists that have all of the object's names.
func Reorder(value any, order *Order, lists [][]string) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			Reorder(element, order, lists)
		}
	case Object:
		sortMembers(value, shortestList(value, lists))
		var inner map[string]*Order
		if order != nil {
			sortMembers(value, order.Names)
			inner = order.Members
		}
		for _, member := range value {
			Reorder(member.Value, cmp.Or(inner[member.Name], inner[OtherNames]), lists)
		}
	}
}

func sortMembers(object Object, names []string) {
	if names != nil {
		slices.SortStableFunc(object, func(a, b Member) int { return rank(names, a.Name) - rank(names, b.Name) })
	}
}

func rank(names []string, name string) int {
	for _, wanted := range []string{name, OtherNames} {
		if i := slices.Index(names, wanted); i >= 0 {
			return i
		}
	}
	return len(names)
}

// shortestList returns nil if no list has all of the object's names.
func shortestList(object Object, lists [][]string) (shortest []string) {
	for _, list := range lists {
		lacksOne := slices.ContainsFunc(object, func(m Member) bool { return !slices.Contains(list, m.Name) })
		if !lacksOne && (shortest == nil || len(list) < len(shortest)) {
			shortest = list
		}
	}
	return shortest
}
