package jsonvalue

import "slices"

// An Order says in which order to write the members of an object, or of the objects in an array. It is not changed once made.
type Order struct {
	// Names may have [OtherNames]. Without it, the members that are not listed come last.
	Names []string
	// Members has the orders within the members, where they are known.
	Members map[string]*Order
}

// OtherNames stands for the members that an [Order] does not list.
const OtherNames = "\x00"

// Reorder sorts the members of each object in an ordered value. Where the order, which may be nil, says
// nothing about them, they follow the first of the lists that has the most of the object's names.
func Reorder(value any, order *Order, lists [][]string) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			Reorder(element, order, lists)
		}
	case Object:
		sortMembers(value, closestList(value, lists))
		var inner map[string]*Order
		if order != nil {
			sortMembers(value, order.Names)
			inner = order.Members
		}
		for _, member := range value {
			Reorder(member.Value, inner[member.Name], lists)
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

// closestList prefers the shorter of two lists that have the same names of the object. It returns nil if no list has two.
func closestList(object Object, lists [][]string) (closest []string) {
	most := 1
	for _, list := range lists {
		shared := 0
		for _, member := range object {
			if slices.Contains(list, member.Name) {
				shared++
			}
		}
		if shared > most || (shared == most && len(list) < len(closest)) {
			closest = list
			most = shared
		}
	}
	return closest
}
