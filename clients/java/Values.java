import com.google.protobuf.NullValue;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import tunery.v1.Value;
import tunery.v1.ValueList;
import tunery.v1.ValueMap;

/** Null, Boolean, Long, Double, String, List and Map, to and from the proto's Value. */
final class Values {
  static Value encode(Object value) {
    var built = Value.newBuilder();
    if (value == null) {
      built.setNullValue(NullValue.NULL_VALUE);
    } else if (value instanceof Boolean flag) {
      built.setBoolValue(flag);
    } else if (value instanceof Integer || value instanceof Long) {
      built.setIntValue(((Number) value).longValue());
    } else if (value instanceof Double number) {
      built.setFloatValue(number);
    } else if (value instanceof String text) {
      built.setStringValue(text);
    } else if (value instanceof List<?> items) {
      built.setListValue(ValueList.newBuilder().addAllValues(items.stream().map(Values::encode).toList()));
    } else if (value instanceof Map<?, ?> items) {
      var entries = ValueMap.newBuilder();
      items.forEach((key, item) -> entries.putValues((String) key, encode(item)));
      built.setMapValue(entries);
    } else {
      throw new IllegalArgumentException("a " + value.getClass().getSimpleName() + " is not a JSON value");
    }
    return built.build();
  }

  static Object decode(Value value) {
    return switch (value.getKindCase()) {
      case NULL_VALUE, KIND_NOT_SET -> null;
      case BOOL_VALUE -> value.getBoolValue();
      case INT_VALUE -> value.getIntValue();
      case FLOAT_VALUE -> value.getFloatValue();
      case STRING_VALUE -> value.getStringValue();
      case LIST_VALUE -> value.getListValue().getValuesList().stream().map(Values::decode).toList();
      case MAP_VALUE -> decode(value.getMapValue().getValuesMap());
    };
  }

  static Map<String, Object> decode(Map<String, Value> values) {
    var items = new TreeMap<String, Object>();
    values.forEach((key, value) -> items.put(key, decode(value)));
    return items;
  }
}
