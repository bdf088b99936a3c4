package main

import (
	"fmt"

	pb "tunery/v1"
)

// encode takes nil, bool, int, int64, float64, string, []any and map[string]any.
func encode(value any) *pb.Value {
	switch value := value.(type) {
	case nil:
		return &pb.Value{Kind: &pb.Value_NullValue{}}
	case bool:
		return &pb.Value{Kind: &pb.Value_BoolValue{BoolValue: value}}
	case int:
		return encode(int64(value))
	case int64:
		return &pb.Value{Kind: &pb.Value_IntValue{IntValue: value}}
	case float64:
		return &pb.Value{Kind: &pb.Value_FloatValue{FloatValue: value}}
	case string:
		return &pb.Value{Kind: &pb.Value_StringValue{StringValue: value}}
	case []any:
		return &pb.Value{Kind: &pb.Value_ListValue{ListValue: &pb.ValueList{Values: encodeList(value)}}}
	case map[string]any:
		return &pb.Value{Kind: &pb.Value_MapValue{MapValue: &pb.ValueMap{Values: encodeMap(value)}}}
	}
	panic(fmt.Sprintf("a %T is not a JSON value", value))
}

func encodeList(items []any) []*pb.Value {
	values := make([]*pb.Value, len(items))
	for index, item := range items {
		values[index] = encode(item)
	}
	return values
}

func encodeMap(items map[string]any) map[string]*pb.Value {
	values := map[string]*pb.Value{}
	for key, item := range items {
		values[key] = encode(item)
	}
	return values
}

// decode gives what encode takes. A whole number is an int64.
func decode(value *pb.Value) any {
	switch kind := value.GetKind().(type) {
	case *pb.Value_BoolValue:
		return kind.BoolValue
	case *pb.Value_IntValue:
		return kind.IntValue
	case *pb.Value_FloatValue:
		return kind.FloatValue
	case *pb.Value_StringValue:
		return kind.StringValue
	case *pb.Value_ListValue:
		items := []any{}
		for _, item := range kind.ListValue.Values {
			items = append(items, decode(item))
		}
		return items
	case *pb.Value_MapValue:
		return decodeMap(kind.MapValue.Values)
	}
	return nil
}

func decodeMap(values map[string]*pb.Value) map[string]any {
	items := map[string]any{}
	for key, value := range values {
		items[key] = decode(value)
	}
	return items
}
