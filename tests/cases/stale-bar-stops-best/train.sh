values="0.90 0.60 0.40 0.30 0.20"; pause=0
if [ "$TUNERY_TRIAL" = 4 ]; then values="0.85 0.55 0.35 0.25 0.15"; pause=0.1; fi
epoch=0; shown=
for value in $values; do
  printf '\rEpoch %d:  50%%|#####     | 5/10 [00:01<00:01, 5.0it/s, v_num=0%s]' $epoch "$shown"
  printf '\rEpoch %d:  90%%|######### | 9/10 [00:01<00:01, 5.0it/s, v_num=0%s]' $epoch "$shown"
  sleep $pause
  shown=", val_loss=$value"
  printf '\rEpoch %d: 100%%|##########| 10/10 [00:02<00:00, 5.0it/s, v_num=0%s]' $epoch "$shown"
  epoch=$((epoch + 1))
done
echo
